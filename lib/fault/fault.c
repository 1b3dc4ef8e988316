#include "lib/fault/fault.h"

#include <signal.h>
#include <stdio.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define HOLD_LIMIT_MS 120000

int fault_point(const char *name, struct error *err)
{
    const char *folder = config_text("BERTH_FAULT_DIR", NULL);
    if (!folder)
        return 0;

    char armed[PATH_MAX], held[PATH_MAX];
    if (file_path(armed, err, "%s/%s", folder, name) < 0 ||
        file_path(held, err, "%s.held", armed) < 0)
        return -1;
    if (rename(armed, held) < 0)
        return 0;

    AUTO(buffer_free) struct buffer content = {0};
    if (file_read(held, 64, &content, err) < 0)
        return -1;
    const char *action = text_trim(content.data);
    log_warn("injecting \"%s\" at %s", action, name);
    if (text_equal(action, "hold")) {
        int64_t deadline = clock_now_ms() + HOLD_LIMIT_MS;
        while (access(held, F_OK) == 0 && clock_now_ms() < deadline)
            clock_sleep_ms(10);
        return 0;
    }
    (void)unlink(held);
    if (text_equal(action, "kill"))
        (void)raise(SIGKILL);
    return error_set(err, ERROR_INTERNAL, "injected fault at %s", name);
}
