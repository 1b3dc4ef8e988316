#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/vm/drivers/driver.h"
#include "services/vm/drivers/firecracker/firecracker.h"
#include "services/vm/drivers/qemu/qemu.h"

#define PASSED "it passed its self-test"

/* Best first. */
static const struct vmm_driver *const drivers[] = {&firecracker_driver, &qemu_kvm_driver,
                                                   &qemu_tcg_driver};

const struct vmm_driver *vmm_driver_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (text_equal(drivers[i]->name, name))
            return drivers[i];
    return NULL;
}

static int refuse_unknown(const char *wanted, struct error *err)
{
    AUTO(buffer_free) struct buffer names = {0};
    buffer_append_text(&names, "auto");
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        buffer_printf(&names, ", %s", drivers[i]->name);
    if (buffer_check(&names, err) < 0)
        return -1;
    return error_set(err, ERROR_INVALID, "BERTH_VMM: this release cannot run \"%s\"; use one of %s",
                     wanted, names.data);
}

static int probe(struct vmm_host *host, struct arena *arena, struct error *err)
{
    const char *emulation = config_text("BERTH_EMULATION", "allow");
    bool allowed = text_equal(emulation, "allow");
    if (!allowed && !text_equal(emulation, "refuse"))
        return error_set(err, ERROR_INVALID, "BERTH_EMULATION must be allow or refuse");
    if (host->driver->emulated && !allowed)
        return error_set(err, ERROR_UNSUPPORTED,
                         "emulation is no security boundary, and BERTH_EMULATION is refuse");
    return host->driver->probe(host, arena, err);
}

static int choose_best(struct vmm_host *host, struct arena *arena, const char **out_reason,
                       struct error *err)
{
    AUTO(buffer_free) struct buffer refusals = {0};
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        host->driver = drivers[i];
        if (probe(host, arena, err) == 0) {
            *out_reason = i == 0 ? PASSED : arena_printf(arena, PASSED "; %s", refusals.data);
            return *out_reason ? 0 : error_no_memory(err);
        }
        /* A keeper that is down says nothing about the VMM, so it must not cause a fallback. */
        if (err->kind != ERROR_UNSUPPORTED)
            return -1;
        buffer_printf(&refusals, "%s%s cannot run: %s", i == 0 ? "" : "; ", host->driver->name,
                      err->message);
        if (buffer_check(&refusals, err) < 0)
            return -1;
    }
    return error_set(err, ERROR_UNSUPPORTED, "no VMM works here: %s", refusals.data);
}

int vmm_choose(const char *wanted, struct vmm_host *host, struct arena *arena,
               const char **out_reason, struct error *err)
{
    if (text_equal(wanted, "auto"))
        return choose_best(host, arena, out_reason, err);
    host->driver = vmm_driver_find(wanted);
    if (!host->driver)
        return refuse_unknown(wanted, err);
    if (probe(host, arena, err) < 0)
        return error_wrap(err, "BERTH_VMM is %s, which cannot run", wanted);
    *out_reason = "BERTH_VMM names it, and " PASSED;
    return 0;
}
