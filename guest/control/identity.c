#include "guest/control/identity.h"

#include <errno.h>
#include <string.h>

#include "guest/control/etc.h"
#include "guest/control/importer.h"
#include "guest/control/trust.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

/* Marks the one line of /etc/hosts that is ours. */
#define HOSTS_MARK " # set by Berth"

struct identity {
    pthread_mutex_t mutex;
    struct arena arena;
    const Berth__V1__Identity *present;
    ProtobufCBinaryData packed_defaults;
    const char *trust_bundle;
};

static const Berth__V1__Identity nobody = BERTH__V1__IDENTITY__INIT;

int identity_new(struct identity **out, struct error *err)
{
    struct identity *identity = malloc(sizeof(*identity));
    if (!identity)
        return error_no_memory(err);
    *identity = (struct identity){.mutex = PTHREAD_MUTEX_INITIALIZER, .present = &nobody};
    *out = identity;
    return 0;
}

static void write_line(const char *path, const char *text)
{
    char line[256];
    (void)text_format(line, sizeof(line), "%s\n", text);
    etc_write("", path, line);
}

static void write_hosts(const char *hostname)
{
    AUTO(buffer_free) struct buffer before = {0};
    AUTO(buffer_free) struct buffer after = {0};
    char *rest = etc_read("", "/etc/hosts", &before) ? before.data : NULL;
    if (!rest || !strstr(rest, "localhost"))
        buffer_append_text(&after, "127.0.0.1 localhost\n::1 localhost ip6-localhost\n");
    while (rest && *rest) {
        const char *line = strsep(&rest, "\n");
        if (!strstr(line, HOSTS_MARK))
            buffer_printf(&after, "%s\n", line);
    }
    buffer_printf(&after, "127.0.1.1 %s" HOSTS_MARK "\n", hostname);
    if (!after.failed)
        etc_write("", "/etc/hosts", after.data);
}

static bool is_new(const char *wanted, const char *present)
{
    return *wanted && !text_equal(wanted, present);
}

static void write_names(const Berth__V1__Identity *wanted, const Berth__V1__Identity *present)
{
    if (is_new(wanted->hostname, present->hostname)) {
        write_line("/etc/hostname", wanted->hostname);
        write_hosts(wanted->hostname);
    }
    if (is_new(wanted->machine_id, present->machine_id))
        write_line("/etc/machine-id", wanted->machine_id);
}

static int remember(struct identity *identity, const Berth__V1__Identity *wanted, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__Identity *copy = arena_clone(&arena, &wanted->base);
    ProtobufCBinaryData defaults = {0};
    if (wanted->defaults)
        defaults = arena_pack(&arena, &wanted->defaults->base);
    if (!copy || arena.failed)
        return error_no_memory(err);

    struct arena earlier = identity->arena;
    identity->arena = arena;
    arena = earlier;
    identity->present = copy;
    identity->packed_defaults = defaults;
    return 0;
}

static int assume(struct identity *identity, const Berth__V1__Identity *wanted, struct error *err)
{
    const Berth__V1__Identity *present = identity->present;
    if (is_new(wanted->hostname, present->hostname) &&
        sethostname(wanted->hostname, strlen(wanted->hostname)) < 0)
        return error_errno(err, errno, "set the hostname");
    write_names(wanted, present);

    const char *certificates = wanted->trusted_certificates;
    bool retrusted = !text_equal(certificates, present->trusted_certificates);
    if (retrusted) {
        const char *bundle = trust_install("", certificates);
        identity->trust_bundle = *certificates ? bundle : NULL;
    }
    return remember(identity, wanted, err) < 0 ? -1 : retrusted && *certificates;
}

int identity_assume(struct identity *identity, const Berth__V1__Identity *wanted, struct error *err)
{
    LOCKED(&identity->mutex);
    return assume(identity, wanted, err);
}

static void rehearse_names(struct identity *identity)
{
    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__Identity *own = arena_clone(&arena, &identity->present->base);
    if (!own || !*own->hostname || !*own->machine_id)
        return;
    Berth__V1__Identity understudy = *own;
    understudy.hostname = "longer-than-the-id-of-a-sandbox";
    understudy.machine_id = "ffffffffffffffffffffffffffffffff";
    struct error ignored;
    (void)assume(identity, &understudy, &ignored);
    (void)assume(identity, own, &ignored);
}

void identity_rehearse(struct identity *identity)
{
    LOCKED(&identity->mutex);
    rehearse_names(identity);
    trust_rehearse("");
    (void)importer_script();
}

int identity_defaults(struct identity *identity, struct arena *arena, struct defaults *out,
                      struct error *err)
{
    LOCKED(&identity->mutex);
    const Berth__V1__CommandDefaults *command =
        arena_unpack(arena, &berth__v1__command_defaults__descriptor,
                     identity->packed_defaults.data, identity->packed_defaults.len);
    if (!command)
        return error_no_memory(err);
    *out = (struct defaults){.command = command, .trust_bundle = identity->trust_bundle};
    return 0;
}
