#include "services/vm/drivers/self_test.h"

#include <inttypes.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/keeper/keeper.h"
#include "lib/keeper/lease.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/drivers/pass.h"

#define TIMEOUT_DEFAULT_MS 20000
/* A busy host makes emulation this slow, and there is nothing left to fall back on. */
#define TIMEOUT_EMULATED_MS 300000
#define TIMEOUT_MOST_MS 3600000
#define ATTEMPTS 3
#define POLL_MS 100
/* A guest that crashes reboots too, but at once. */
#define RESTORED_LEAST_MS 500
#define QUOTE_MAX 300
#define PANIC "Unable to mount root fs"
#define WAITING "Rebooting in "

struct test {
    const struct vmm_host *host;
    uint64_t timeout_ms;
    const char *folder;
    const char *snapshot;
    struct vmm_vm vm;
    pid_t pid;
    bool hung;
};

/* Returns 1 once the guest has done its part, or 0 while it may yet. */
static int judge(const struct test *test, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (keeper_find(KEEPER_ROLE_VMM, test->vm.id, &arena, &child, err) < 0)
        return -1;
    char *output = arena_copy(&arena, child->output.data, child->output.len);
    if (!output)
        return error_no_memory(err);
    if (!child->exited)
        return !test->vm.snapshot_path && strstr(output, PANIC) && strstr(output, WAITING);
    if (test->vm.snapshot_path && child->status == 0 && child->signal == 0)
        return 1;

    output = text_trim(output);
    size_t size = strlen(output);
    return error_set(err, ERROR_UNSUPPORTED,
                     "the VMM ended with status %u and signal %u, and its output ends \"%s\"",
                     child->status, child->signal,
                     output + (size > QUOTE_MAX ? size - QUOTE_MAX : 0));
}

static int give_up(const struct test *test, struct error *err)
{
    return error_set(err, ERROR_DEADLINE, "no result in %" PRIu64 " ms", test->timeout_ms);
}

static int run_guest(struct test *test, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + (int64_t)test->timeout_ms;
    if (file_make_folders(test->vm.folder, 0700, err) < 0)
        return -1;
    test->pid = test->host->driver->spawn(test->host, &test->vm, err);
    if (test->pid < 0)
        return -1;
    if (test->host->driver->start(&test->vm, (int64_t)test->timeout_ms, err) < 0) {
        if (err->kind == ERROR_DEADLINE)
            return give_up(test, err);
        if (err->kind != ERROR_UNAVAILABLE)
            return -1;
        clock_sleep_ms(POLL_MS); /* the VMM has gone, and its output will say why */
    }

    int done;
    int64_t started_ms = clock_now_ms();
    while ((done = judge(test, err)) == 0) {
        if (clock_now_ms() > deadline_ms)
            return give_up(test, err);
        clock_sleep_ms(POLL_MS);
    }
    if (done > 0 && test->vm.snapshot_path && clock_now_ms() - started_ms < RESTORED_LEAST_MS)
        return error_set(err, ERROR_UNSUPPORTED, "it was reset at once");
    return done < 0 ? -1 : 0;
}

static int clear_guest(const struct test *test, struct error *err)
{
    if (keeper_stop(KEEPER_ROLE_VMM, test->vm.id, err) < 0)
        return -1;
    return file_remove_tree(test->vm.folder, err);
}

static int boot_capture_restore(struct test *test, struct error *err)
{
    uint64_t written;
    if (run_guest(test, err) < 0)
        return error_wrap(err, "a test guest did not boot");
    if (file_make_folders(test->snapshot, 0700, err) < 0 ||
        test->host->driver->capture(&test->vm, test->pid, test->snapshot, &written, err) < 0)
        return error_wrap(err, "a test guest was not captured");
    test->vm.snapshot_path = test->snapshot;
    if (clear_guest(test, err) < 0 || run_guest(test, err) < 0)
        return error_wrap(err, "a test guest was not restored");
    return 0;
}

static int run_in_folder(struct test *test, struct error *err)
{
    /* A service that was killed may have left a guest. */
    if (clear_guest(test, err) < 0 || file_remove_tree(test->folder, err) < 0)
        return -1;
    test->vm.snapshot_path = NULL;
    int result = boot_capture_restore(test, err);
    if (result < 0) {
        test->hung = err->kind == ERROR_DEADLINE;
        err->kind = ERROR_UNSUPPORTED;
        text_make_utf8(err->message);
    }
    /* This fails if the keeper is down, and then the result says nothing about the VMM. */
    struct error undo;
    if (clear_guest(test, &undo) < 0 || file_remove_tree(test->folder, &undo) < 0) {
        *err = undo;
        return -1;
    }
    return result;
}

/* On a busy host the guest's wait can end before the capture, which is no fault of the VMM's. */
static int run_attempts(struct test *test, struct error *err)
{
    int64_t began_ms = clock_now_ms();
    for (int attempt = 1; run_in_folder(test, err) < 0; attempt++)
        if (err->kind != ERROR_UNSUPPORTED || test->hung || attempt == ATTEMPTS)
            return -1;
    log_info("%s passed its self-test in %" PRId64 " ms", test->host->driver->name,
             clock_now_ms() - began_ms);
    return 0;
}

int self_test_run(const struct vmm_host *host, const char *const *programs, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *node = config_node_dir();
    struct test test = {
        .host = host,
        .folder = arena_printf(&arena, "%s/vm/self-test", node),
        .snapshot = arena_printf(&arena, "%s/vm/self-test/snapshot", node),
        .vm = {.id = NODE_SELF_TEST_ID, .cpus = 1, .memory_bytes = 128 * MIB, .namespace_path = ""},
    };
    test.vm.folder = arena_printf(&arena, "%s/vm/self-test/guest", node);
    if (arena.failed)
        return error_no_memory(err);
    uint64_t usual_ms = host->driver->emulated ? TIMEOUT_EMULATED_MS : TIMEOUT_DEFAULT_MS;
    if (config_ms("BERTH_SELF_TEST_TIMEOUT", usual_ms, &test.timeout_ms, err) < 0)
        return -1;
    if (test.timeout_ms > TIMEOUT_MOST_MS)
        return error_set(err, ERROR_INVALID, "BERTH_SELF_TEST_TIMEOUT must be at most 1h");

    struct pass pass;
    if (pass_describe(host, programs, &pass, err) < 0)
        return -1;
    if (!pass_is_held(&pass) && run_attempts(&test, err) < 0)
        return -1;
    return pass_keep(&pass, err);
}
