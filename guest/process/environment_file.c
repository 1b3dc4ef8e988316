#include "guest/process/environment_file.h"

#include <string.h>

#include "guest/process/launch.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"

#define FOLDER "/run/berth"

static int write_variables(struct identity *identity, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer text = {0};
    struct defaults defaults;
    char **entry;
    if (identity_defaults(identity, &arena, &defaults, err) < 0 ||
        launch_sandbox_variables(&defaults, &arena, &entry, err) < 0)
        return -1;
    for (; *entry; entry++)
        buffer_append(&text, *entry, strlen(*entry) + 1);
    if (buffer_check(&text, err) < 0)
        return -1;
    return file_replace(FOLDER "/environment", text.data, text.size, 0600, false, err);
}

void environment_file_update(struct identity *identity)
{
    struct error err;
    if (access(FOLDER, F_OK) == 0 && write_variables(identity, &err) < 0)
        log_warn("write the sandbox's variables: %s", err.message);
}
