#include "cli/host/spelling.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"

/* What follows BERTH_ in the keys of docs/settings.md, as the shell's extended patterns. */
static const char *const known[] = {
    "@(API|CREDENTIAL|INJECTION|NETWORK|TEMPLATE|VM|VOLUME)_GRPC?(_LISTEN)",
    "?(@(API|CREDENTIAL|NETWORK|TEMPLATE|VM|VOLUME)_)MONITOR_LISTEN",
    "?(@(API|CREDENTIAL|TEMPLATE)_)DATABASE_URL",
    "@(FAULT|NODE|RUN|SHARE|TLS)_DIR",
    "@(CONFINE|DATABASE_CONNECTIONS|LOG_LEVEL|STOP_DELAY)",
    "@(API_KEY|CA_FILE|PROJECT|RETRY_TIME|URL)",
    "@(CONTROL_ADDRESS|NODE_ADDRESS|ROLE|UP_TIMEOUT)",
    "@(DOMAIN|HTTPS_CERT|HTTPS_KEY|LISTEN|PLAIN_HTTP|REDIS_URL)",
    "@(ADMIN_KEY_FILE|MASTER_KEY_FILE|MEMORY_CAPACITY|NODE_GRACE|OVERCOMMIT|WARM_POOL)",
    "@(DRAIN_RETRY_TIME|EMULATION|FIRECRACKER|JAILER|QEMU|SELF_TEST_TIMEOUT|VMM)",
    "@(DISK_BANDWIDTH|DISK_IOPS|EGRESS_BANDWIDTH|EGRESS_CONNECTIONS|LINK_BANDWIDTH)",
    "@(DNS|HTTPS_PROXY|NO_PROXY|PRIVATE_RANGES|UPSTREAM_CA)",
    "@(POOL_SIZE|STORE_THREADS|STORE_TIMEOUT|STORE_URL)",
};

static bool is_known(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (fnmatch(known[i], key + strlen("BERTH_"), FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

void spelling_check(void)
{
    const char *key;
    for (size_t i = 0; (key = config_file_key(i)); i++) {
        if (!is_known(key))
            output_note("warning: %s in %s/berth.conf is not a setting, and has no effect", key,
                        config_home());
    }
}
