#pragma once

/* What every part of the credential service shares. It is each call's rpc_call_context(). */
struct credential {
    struct db *db;
    struct keyring *keyring;
    struct bundle_cache *bundles;
    struct audit *audit;
};

/* Stands in for a project's id, for what belongs to the whole installation. */
#define CREDENTIAL_SYSTEM_ID "system"
