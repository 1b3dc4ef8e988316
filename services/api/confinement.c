#include "services/api/confinement.h"

#include <sys/stat.h>

#include "lib/config/config.h"
#include "lib/confine/confine.h"
#include "lib/sys/cleanup.h"

/* The key's folder holds the master key too, so a missing file is made now, empty, to be filled. */
static void allow_admin_key(struct ruleset *rules)
{
    char path[PATH_MAX];
    config_home_file("BERTH_ADMIN_KEY_FILE", "admin.key", path);
    (void)mknod(path, S_IFREG | 0600, 0);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        ruleset_allow(rules, path, status.st_size == 0 ? REACH_WRITE : REACH_READ);
}

int confinement_enter(struct error *err)
{
    static const char *const peers[] = {"credential", "network", "template", "vm", "volume"};
    AUTO(ruleset_close) struct ruleset rules = RULESET_NONE;
    if (confine_begin("api", &rules, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        confine_allow_peer(&rules, peers[i]);
    confine_allow_redis(&rules);
    allow_admin_key(&rules);
    ruleset_allow_beside(&rules, config_text("BERTH_HTTPS_CERT", NULL), REACH_READ);
    ruleset_allow_beside(&rules, config_text("BERTH_HTTPS_KEY", NULL), REACH_READ);
    if (confine_finish(&rules, err) < 0)
        return -1;
    confine_check_master_key();
    return 0;
}
