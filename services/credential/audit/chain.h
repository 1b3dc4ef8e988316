#pragma once

#include "berth/v1/vault.pb-c.h"
#include "services/credential/keys/keyring.h"

/* The hash chain of one audit log, under a key of its own:
 *
 *   link[0] = HMAC(32 zero bytes)
 *   hash[n] = HMAC(link[n - 1] || record n in protobuf's wire form, without its hash)
 *   link[n] = HMAC(hash[n])
 *
 * Records store their hashes, and only the last link is stored. So someone who can write to the
 * database but lacks the key can neither alter records nor cut the end off a log and make what is
 * left look whole. */
struct chain {
    struct crypto_mac *mac;
    uint64_t sequence;
    uint8_t link[CRYPTO_HASH_SIZE];
};

#define CHAIN_HASH_TEXT_SIZE (2 * CRYPTO_HASH_SIZE + 1)

/* Gives a chain, which is zero or was used before, its key, and puts it before its first record. */
int chain_begin(struct chain *chain, const struct data_key *key, struct error *err);

/* Takes `record` as the next, whatever sequence and hash it has, and writes its hash. */
int chain_advance(struct chain *chain, const Berth__V1__AuditRecord *record,
                  uint8_t out_hash[CRYPTO_HASH_SIZE], struct error *err);

/* The same, under a log's own key, which is made on first use. */
int chain_open(struct keyring *keyring, struct db *db, const char *log_id, struct chain *out,
               struct error *err);

/* Suits AUTO. */
void chain_wipe(struct chain *chain);
