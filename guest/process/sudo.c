#include "guest/process/sudo.h"

#include <sys/stat.h>
#include <unistd.h>

#include "guest/control/etc.h"
#include "guest/control/trust.h"
#include "lib/sys/cleanup.h"

#define FOLDER "/etc/sudoers.d"
/* It sorts first, so that the system's own files can overrule it. sudo skips a name with a dot. */
#define RULES_PATH FOLDER "/00-berth-trust"

void sudo_install(void)
{
    if (access(FOLDER, F_OK) < 0)
        return;
    AUTO(buffer_free) struct buffer rules = {0};
    for (const struct trust_variable *variable = trust_variables; variable->name; variable++)
        buffer_printf(&rules, "Defaults env_keep += \"%s\"\n", variable->name);
    if (rules.failed)
        return;
    etc_write("", RULES_PATH, rules.data);
    (void)chmod(RULES_PATH, 0440);
}
