#include "lib/keeper/lease.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define VERSION_WORD "1 "
#define FILE_MAX 128

/* The times count from a boot, so the file ends with the line that names it. */
static int lease_path(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/vm/lease", config_node_dir());
}

bool node_lease_read(struct node_lease *out)
{
    *out = (struct node_lease){0};
    char path[PATH_MAX];
    struct error err;
    AUTO(buffer_free) struct buffer text = {0};
    if (lease_path(path, &err) < 0 || file_read(path, FILE_MAX, &text, &err) < 0)
        return err.errnum != ENOENT;
    const char *times = text.size ? text_after(text.data, VERSION_WORD) : NULL;
    AUTO(buffer_free) struct buffer boot = {0};
    if (!times || file_read_boot_id(&boot, &err) < 0)
        return true;
    char *rest;
    struct node_lease lease = {.pause_at_ms = strtoll(times, &rest, 10)};
    lease.stop_at_ms = strtoll(rest, &rest, 10);
    if (*rest == ' ' && text_equal(rest + 1, boot.data) && lease.pause_at_ms <= lease.stop_at_ms &&
        lease.stop_at_ms <= clock_since_boot_ms() + NODE_LEASE_MAX_MS)
        *out = lease;
    return true;
}

int node_lease_write(const struct node_lease *lease, struct error *err)
{
    char path[PATH_MAX], text[FILE_MAX];
    if (lease_path(path, err) < 0)
        return -1;
    if (!lease)
        return file_remove_tree(path, err);
    AUTO(buffer_free) struct buffer boot = {0};
    if (file_read_boot_id(&boot, err) < 0)
        return -1;
    text_format(text, sizeof(text), VERSION_WORD "%" PRId64 " %" PRId64 " %s", lease->pause_at_ms,
                lease->stop_at_ms, boot.data);
    return file_replace(path, text, strlen(text), 0600, false, err);
}

bool node_lease_covers(const char *vm_id)
{
    return text_after(vm_id, "berth") && !text_equal(vm_id, NODE_SELF_TEST_ID);
}
