#include "cli/process/disposal.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "berth/v1/api.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

/* A create that is booting a base may turn a delete away for this long. */
#define CONFLICT_RETRY_MS (10 * 60 * 1000L)

static int delete_sandbox(struct api *api, const char *sandbox_id, struct error *err)
{
    Berth__V1__SandboxRef ref = BERTH__V1__SANDBOX_REF__INIT;
    ref.sandbox_id = (char *)sandbox_id;
    for (int64_t since_ms = clock_now_ms();;) {
        json_auto_t *reply = api_call(api, "DELETE /sandboxes/{sandbox_id}", &ref.base, err);
        if (reply || err->kind == ERROR_NOT_FOUND)
            return 0;
        if (err->kind != ERROR_CONFLICT || clock_now_ms() - since_ms > CONFLICT_RETRY_MS ||
            api_back_off(api, since_ms, err) < 0)
            return -1;
    }
}

/* Repeating the create under its key names the sandbox, and makes no second one. Merely
 * looking for its operation would miss a create that is still on its way. */
static int undo_create(struct api *api, const struct api_request *create, struct error *err)
{
    struct api_request repeat = *create;
    repeat.headers = "Prefer: respond-async\r\n";
    json_auto_t *operation = api_send(api, &repeat, err);
    if (!operation)
        return -1;
    return delete_sandbox(api, json_string_value(json_object_get(operation, "sandbox_id")), err);
}

static _Noreturn void watch_parent(int fd, struct api *api, const struct api_request *create)
{
    /* Out of reach of a signal for the parent's group, and holding no pipe of its caller's open. */
    (void)setsid();
    (void)close_range(0, (unsigned)fd - 1, 0);
    (void)close_range((unsigned)fd + 1, ~0U, 0);
    char dismissed;
    if (TEMP_FAILURE_RETRY(read(fd, &dismissed, 1)) != 1) {
        struct api_limits *limits = api_limits(api);
        limits->first_retry_ms = limits->busy_retry_ms = limits->lost_retry_ms;
        limits->cancel_fd = -1;
        struct error unheard;
        (void)undo_create(api, create, &unheard);
    }
    _exit(EXIT_SUCCESS);
}

int disposal_begin(struct disposal *disposal, struct api *api, const struct api_request *create,
                   struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket pair");
    AUTO(drop_fd) int ours = ends[0];
    AUTO(drop_fd) int theirs = ends[1];
    pid_t child = fork();
    if (child < 0)
        return error_errno(err, errno, "start a process");
    if (child == 0)
        watch_parent(theirs, api, create);
    *disposal = (struct disposal){.create = create, .child = child, .child_fd = take_fd(&ours)};
    return 0;
}

void disposal_dismiss(struct disposal *disposal)
{
    (void)send(disposal->child_fd, "", 1, MSG_NOSIGNAL);
    drop_fd(&disposal->child_fd);
    (void)TEMP_FAILURE_RETRY(waitpid(disposal->child, NULL, 0));
}

int disposal_finish(struct disposal *disposal, struct api *api, const char *sandbox_id,
                    struct error *err)
{
    int result =
        sandbox_id ? delete_sandbox(api, sandbox_id, err) : undo_create(api, disposal->create, err);
    if (result == 0)
        disposal_dismiss(disposal);
    return result;
}
