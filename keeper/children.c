#include "keeper/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "keeper/launch.h"
#include "keeper/root.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define PIPE_CAPACITY 65536

/* Handed out in turn, so that a uid rests as long as it can before it is used again. */
struct uid_range {
    bool taken[KEEPER_UIDS_PER_ROLE];
    uint32_t next;
};

struct children {
    const struct cgroups *cgroups;
    int empty_namespace_fd;
    int epoll_fd;
    int lifeline_fd;
    struct child *first;
    struct uid_range vmm_uids;
    struct uid_range gateway_uids;
};

int children_new(const struct cgroups *cgroups, int empty_namespace_fd, struct children **out,
                 struct error *err)
{
    AUTO(drop_memory) struct children *children = calloc(1, sizeof(*children));
    if (!children)
        return error_no_memory(err);
    children->cgroups = cgroups;
    children->empty_namespace_fd = empty_namespace_fd;
    AUTO(drop_fd) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int ends[2];
    if (epoll_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "prepare to watch children");
    drop_fd(&ends[0]);
    children->lifeline_fd = ends[1];
    children->epoll_fd = take_fd(&epoll_fd);
    *out = TAKE(children);
    return 0;
}

void children_free(struct children *children)
{
    if (!children)
        return;
    for (struct child *child = children->first; child; child = child->next)
        if (!child->status.exited)
            child_kill(child);
    while (children->first) {
        if (!children->first->status.exited)
            (void)waitpid((pid_t)children->first->status.pid, NULL, 0);
        children_forget(children, children->first);
    }
    drop_fd(&children->epoll_fd);
    drop_fd(&children->lifeline_fd);
    free(children);
}

struct child *children_first(const struct children *children)
{
    return children->first;
}

struct child *children_find(const struct children *children, keeper_role role, const char *name)
{
    struct child *child = children->first;
    while (child && (child->status.role != role || !text_equal(child->name, name)))
        child = child->next;
    return child;
}

static struct uid_range *uids_of(struct children *children, keeper_role role)
{
    return role == KEEPER_ROLE_VMM ? &children->vmm_uids : &children->gateway_uids;
}

static int take_uid(struct children *children, keeper_role role, uint32_t *out, struct error *err)
{
    struct uid_range *range = uids_of(children, role);
    for (uint32_t tried = 0; tried < KEEPER_UIDS_PER_ROLE; tried++) {
        uint32_t index = range->next++ % KEEPER_UIDS_PER_ROLE;
        if (!range->taken[index]) {
            range->taken[index] = true;
            *out = keeper_first_uid(role) + index;
            return 0;
        }
    }
    return error_set(err, ERROR_EXHAUSTED, "a node holds at most %d processes of one kind",
                     KEEPER_UIDS_PER_ROLE);
}

static int check_spec(const Berth__V1__ChildSpec *spec, struct error *err)
{
    if (spec->role != KEEPER_ROLE_VMM && spec->role != KEEPER_ROLE_GATEWAY)
        return error_set(err, ERROR_INVALID, "a child needs a known role");
    if (spec->n_argv == 0 || spec->argv[0][0] != '/')
        return error_set(err, ERROR_INVALID, "argv must start with an absolute path");
    if (spec->n_mounts > ROOT_MAX_MOUNTS)
        return error_set(err, ERROR_INVALID, "a child has at most %d mounts", ROOT_MAX_MOUNTS);
    if (strlen(spec->farewell) > KEEPER_FAREWELL_MAX)
        return error_set(err, ERROR_INVALID, "a farewell has at most %d bytes",
                         KEEPER_FAREWELL_MAX);
    for (size_t i = 0; i < spec->n_mounts; i++) {
        const Berth__V1__ChildSpec__Mount *mount = spec->mounts[i];
        if (mount->source[0] != '/' || (mount->target[0] && mount->target[0] != '/'))
            return error_set(err, ERROR_INVALID, "a mount's paths must be absolute");
    }
    return id_check(spec->name, "name", err);
}

static struct child *add_child(struct children *children, const Berth__V1__ChildSpec *spec,
                               struct error *err)
{
    AUTO(drop_memory) struct child *child = calloc(1, sizeof(*child));
    if (!child) {
        (void)error_no_memory(err);
        return NULL;
    }
    berth__v1__child__init(&child->status);
    if (take_uid(children, spec->role, &child->status.uid, err) < 0)
        return NULL;
    (void)TEXT_COPY(child->name, spec->name);
    (void)TEXT_COPY(child->farewell, spec->farewell);
    (void)text_format(child->group, sizeof(child->group), "%s-%s",
                      spec->role == KEEPER_ROLE_VMM ? "vmm" : "gateway", spec->name);
    child->status.role = spec->role;
    child->status.name = child->name;
    child->status.output.data = child->output;
    child->output_fd = -1;
    child->next = children->first;
    children->first = child;
    return TAKE(child);
}

static int run_child(struct children *children, struct child *child,
                     const Berth__V1__ChildSpec *spec, const struct keeper_fds *fds,
                     struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO(drop_fd) int write_fd = ends[1];
    child->output_fd = ends[0];
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = child};
    if (fcntl(child->output_fd, F_SETFL, O_NONBLOCK) < 0 ||
        epoll_ctl(children->epoll_fd, EPOLL_CTL_ADD, child->output_fd, &event) < 0)
        return error_errno(err, errno, "watch a pipe");
    if (cgroup_create(children->cgroups, child->group, spec, err) < 0)
        return -1;

    struct launch launch = {
        .spec = spec,
        .fds = fds,
        .output_fd = write_fd,
        .uid = child->status.uid,
        .cgroups = children->cgroups,
        .group = child->group,
        .empty_namespace_fd = children->empty_namespace_fd,
        .lifeline_fd = children->lifeline_fd,
    };
    pid_t pid = launch_child(&launch, err);
    if (pid < 0)
        return -1;
    child->status.pid = (uint32_t)pid;
    return 0;
}

struct child *children_start(struct children *children, const Berth__V1__ChildSpec *spec,
                             const struct keeper_fds *fds, struct error *err)
{
    if (check_spec(spec, err) < 0)
        return NULL;
    struct child *child = children_find(children, spec->role, spec->name);
    if (child && child->stopping) {
        error_record(err, ERROR_CONFLICT, "%s is being stopped", child->group);
        return NULL;
    }
    if (child && !child->status.exited)
        return child;
    if (child)
        children_forget(children, child);

    child = add_child(children, spec, err);
    if (child && run_child(children, child, spec, fds, err) < 0) {
        error_prefix(err, "start %s", child->group);
        children_forget(children, child);
        return NULL;
    }
    return child;
}

void child_kill(struct child *child)
{
    /* It is the init of its pid namespace, so whatever it started goes too. */
    (void)kill((pid_t)child->status.pid, SIGKILL);
    child->stopping = true;
}

static void close_output(struct children *children, struct child *child)
{
    if (child->output_fd >= 0)
        (void)epoll_ctl(children->epoll_fd, EPOLL_CTL_DEL, child->output_fd, NULL);
    drop_fd(&child->output_fd);
}

static void look_for_farewell(struct child *child, const uint8_t *output, size_t size)
{
    if (*child->farewell && memmem(output, size, child->farewell, strlen(child->farewell))) {
        child->said_farewell = true;
        if (!child->status.exited)
            (void)kill((pid_t)child->status.pid, SIGKILL);
    }
}

static void read_output(struct children *children, struct child *child)
{
    uint8_t joined[CHILD_OUTPUT_MAX + PIPE_CAPACITY];
    size_t size = child->status.output.len;
    ssize_t count = read(child->output_fd, joined + size, PIPE_CAPACITY);
    if (count == 0)
        close_output(children, child);
    if (count <= 0)
        return;

    memcpy(joined, child->output, size);
    size += (size_t)count;
    look_for_farewell(child, joined, size);
    size_t kept = size < CHILD_OUTPUT_MAX ? size : CHILD_OUTPUT_MAX;
    memcpy(child->output, joined + size - kept, kept);
    child->status.output.len = kept;
}

int children_output_fd(const struct children *children)
{
    return children->epoll_fd;
}

void children_read_output(struct children *children)
{
    struct epoll_event events[64];
    int count = epoll_wait(children->epoll_fd, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++)
        read_output(children, events[i].data.ptr);
}

static void note_exit(struct children *children, struct child *child, int wait_status)
{
    Berth__V1__Child *status = &child->status;
    status->exited = true;
    if (child->output_fd >= 0)
        read_output(children, child);
    close_output(children, child);

    if (child->said_farewell)
        wait_status = 0;
    status->signal = WIFSIGNALED(wait_status) ? (uint32_t)WTERMSIG(wait_status) : 0;
    status->status = WIFEXITED(wait_status) ? (uint32_t)WEXITSTATUS(wait_status) : 0;
    if (child->stopping)
        return;
    status->out_of_memory =
        status->signal == SIGKILL && cgroup_saw_oom_kill(children->cgroups, child->group);
    log_info("%s ended: status %u, signal %u%s", child->group, status->status, status->signal,
             status->out_of_memory ? ", out of memory" : "");
}

struct child *children_reap(struct children *children)
{
    int wait_status;
    /* As a container's init, the keeper also reaps processes that it did not start. */
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        for (struct child *child = children->first; child; child = child->next) {
            if (!child->status.exited && child->status.pid == (uint32_t)pid) {
                note_exit(children, child, wait_status);
                return child;
            }
        }
    }
    return NULL;
}

void children_forget(struct children *children, struct child *child)
{
    struct error err;
    if (cgroup_remove(children->cgroups, child->group, &err) < 0)
        log_warn("%s", err.message);
    close_output(children, child);
    keeper_role role = child->status.role;
    uids_of(children, role)->taken[child->status.uid - keeper_first_uid(role)] = false;

    struct child **link = &children->first;
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    free(child);
}
