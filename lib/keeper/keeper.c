#include "lib/keeper/keeper.h"

#include <errno.h>
#include <sys/socket.h>

#include "lib/keeper/lease.h"
#include "lib/keeper/wire.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/unix.h"
#include "lib/text/buffer.h"

#define TIMEOUT_MS 60000

#define VERB(name) BERTH__V1__KEEPER_REQUEST__VERB__VERB_##name

/* Returns the connection on which the replies come. */
static int send_request(Berth__V1__KeeperRequest__Verb verb, const Berth__V1__ChildSpec *spec,
                        const int *fds, size_t fd_count, struct error *err)
{
    char path[PATH_MAX];
    if (keeper_socket_path(path, err) < 0)
        return -1;
    AUTO(drop_fd) int fd = unix_connect(path, SOCK_SEQPACKET, err);
    if (fd < 0)
        return error_wrap(err, "reach the keeper");

    Berth__V1__KeeperRequest request = BERTH__V1__KEEPER_REQUEST__INIT;
    request.verb = verb;
    request.child = (Berth__V1__ChildSpec *)spec;
    if (keeper_wire_send(fd, &request.base, fds, fd_count, clock_now_ms() + TIMEOUT_MS, err) < 0)
        return -1;
    return take_fd(&fd);
}

static int send_named(Berth__V1__KeeperRequest__Verb verb, keeper_role role, const char *name,
                      struct error *err)
{
    Berth__V1__ChildSpec spec = BERTH__V1__CHILD_SPEC__INIT;
    spec.role = role;
    spec.name = (char *)name;
    return send_request(verb, &spec, NULL, 0, err);
}

/* Returns 1 and sets `*out`, or 0 at the end of the replies, or -1. */
static int receive_child(int fd, int64_t deadline_ms, struct arena *arena, Berth__V1__Child **out,
                         struct error *err)
{
    const Berth__V1__KeeperReply *reply = keeper_wire_receive(
        fd, &berth__v1__keeper_reply__descriptor, deadline_ms, arena, NULL, err);
    if (!reply)
        return -1;
    if (reply->error_code != 0)
        return error_set(err, error_kind_from_code((int)reply->error_code), "%s",
                         reply->error_message);
    if (!reply->child)
        return 0;
    *out = reply->child;
    return 1;
}

static int receive_one(int fd, const char *name, struct arena *arena, Berth__V1__Child **out,
                       struct error *err)
{
    int found = fd < 0 ? -1 : receive_child(fd, clock_now_ms() + TIMEOUT_MS, arena, out, err);
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND, "the keeper has no child %s", name);
    return found < 0 ? -1 : 0;
}

int keeper_start(const Berth__V1__ChildSpec *spec, const int *fds, size_t fd_count,
                 struct arena *arena, Berth__V1__Child **out, struct error *err)
{
    AUTO(drop_fd) int fd = send_request(VERB(START), spec, fds, fd_count, err);
    return receive_one(fd, spec->name, arena, out, err);
}

int keeper_find(keeper_role role, const char *name, struct arena *arena, Berth__V1__Child **out,
                struct error *err)
{
    AUTO(drop_fd) int fd = send_named(VERB(LIST), role, name, err);
    return receive_one(fd, name, arena, out, err);
}

bool keeper_is_absent(const struct error *failure)
{
    return failure->errnum == ENOENT || failure->errnum == ECONNREFUSED;
}

int keeper_stop(keeper_role role, const char *name, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(drop_fd) int fd = send_named(VERB(STOP), role, name, err);
    if (fd < 0 && keeper_is_absent(err))
        return 0;
    Berth__V1__Child *none = NULL;
    if (fd < 0 || receive_child(fd, clock_now_ms() + TIMEOUT_MS, &arena, &none, err) < 0)
        return error_wrap(err, "stop %s", name);
    return 0;
}

int keeper_list(keeper_role role, struct arena *arena, Berth__V1__Child ***out, size_t *out_count,
                struct error *err)
{
    AUTO(drop_fd) int fd = send_named(VERB(LIST), role, "", err);
    if (fd < 0)
        return -1;

    AUTO(buffer_free) struct buffer children = {0};
    Berth__V1__Child *child = NULL;
    int more;
    while ((more = receive_child(fd, clock_now_ms() + TIMEOUT_MS, arena, &child, err)) > 0)
        buffer_append(&children, &child, sizeof(void *));
    if (more < 0 || buffer_check(&children, err) < 0)
        return -1;

    void *copy = arena_copy(arena, children.data ? children.data : "", children.size);
    if (!copy)
        return error_no_memory(err);
    *out = copy;
    *out_count = children.size / sizeof(void *);
    return 0;
}

bool keeper_may_hold_sandboxes(void)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child **vmms = NULL;
    size_t count = 0;
    struct error err;
    if (keeper_list(KEEPER_ROLE_VMM, &arena, &vmms, &count, &err) < 0)
        return !keeper_is_absent(&err);
    for (size_t i = 0; i < count; i++) {
        if (!vmms[i]->exited && node_lease_covers(vmms[i]->name))
            return true;
    }
    return false;
}

int keeper_watch(keeper_role role, struct error *err)
{
    return send_named(VERB(WATCH), role, "", err);
}

int keeper_next_exit(int watch_fd, int64_t deadline_ms, struct arena *arena, Berth__V1__Child **out,
                     struct error *err)
{
    int result = receive_child(watch_fd, deadline_ms, arena, out, err);
    return result < 0 && err->kind == ERROR_DEADLINE ? 0 : result;
}
