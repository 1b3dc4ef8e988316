#include "lib/http/acceptor.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"

#define TLS_HANDSHAKE_RECORD 0x16
/* Clients that have sent nothing yet. One more pushes out the oldest. */
#define SILENT_MAX 2048
#define OUT_OF_DESCRIPTORS_MS 100

enum {
    STOP,
    LISTENER,
    FIRST_SILENT
};

struct acceptor {
    struct acceptor_options options;
    pthread_t thread;
    size_t count;
    struct pollfd watches[FIRST_SILENT + SILENT_MAX]; /* the silent ones oldest first */
    int64_t deadlines_ms[FIRST_SILENT + SILENT_MAX];
};

/* Returns false if the client is still silent. Otherwise `fd` has been passed on or closed. */
static bool settle(const struct acceptor *acceptor, int fd)
{
    unsigned char first;
    ssize_t size = recv(fd, &first, 1, MSG_PEEK);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size == 1)
        acceptor->options.admit(acceptor->options.context, fd, first == TLS_HANDSHAKE_RECORD);
    else
        drop_fd(&fd);
    return true;
}

static void settle_silent(struct acceptor *acceptor)
{
    int64_t now = clock_now_ms();
    if (acceptor->count == COUNT_OF(acceptor->watches))
        acceptor->deadlines_ms[FIRST_SILENT] = now;
    size_t kept = FIRST_SILENT;
    for (size_t i = FIRST_SILENT; i < acceptor->count; i++) {
        if (acceptor->watches[i].revents && settle(acceptor, acceptor->watches[i].fd))
            continue;
        if (acceptor->deadlines_ms[i] <= now) {
            drop_fd(&acceptor->watches[i].fd);
            continue;
        }
        acceptor->watches[kept] = acceptor->watches[i];
        acceptor->deadlines_ms[kept++] = acceptor->deadlines_ms[i];
    }
    acceptor->count = kept;
}

static void accept_one(struct acceptor *acceptor)
{
    const struct acceptor_options *options = &acceptor->options;
    int fd = accept4(options->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE)
            clock_sleep_ms(OUT_OF_DESCRIPTORS_MS);
    } else if (!options->first_byte_ms) {
        options->admit(options->context, fd, false);
    } else if (!settle(acceptor, fd)) {
        acceptor->watches[acceptor->count] = (struct pollfd){.fd = fd, .events = POLLIN};
        acceptor->deadlines_ms[acceptor->count++] = clock_now_ms() + options->first_byte_ms;
    }
}

static void *keep_accepting(void *argument)
{
    struct acceptor *acceptor = argument;
    while (!acceptor->watches[STOP].revents) {
        int64_t deadline_ms =
            acceptor->count > FIRST_SILENT ? acceptor->deadlines_ms[FIRST_SILENT] : CLOCK_NEVER;
        if (poll(acceptor->watches, acceptor->count, clock_poll_timeout(deadline_ms)) < 0)
            continue;
        settle_silent(acceptor);
        if (acceptor->watches[LISTENER].revents)
            accept_one(acceptor);
    }
    return NULL;
}

int acceptor_start(const struct acceptor_options *options, struct acceptor **out, struct error *err)
{
    AUTO(drop_fd) int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    AUTO(drop_memory) struct acceptor *acceptor = calloc(1, sizeof(*acceptor));
    if (!acceptor)
        return error_no_memory(err);
    acceptor->options = *options;
    acceptor->count = FIRST_SILENT;
    acceptor->watches[STOP] = (struct pollfd){.fd = stop_fd, .events = POLLIN};
    acceptor->watches[LISTENER] = (struct pollfd){.fd = options->listener, .events = POLLIN};
    if (thread_start(keep_accepting, acceptor, &acceptor->thread, err) < 0)
        return -1;
    take_fd(&stop_fd);
    *out = TAKE(acceptor);
    return 0;
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    (void)eventfd_write(acceptor->watches[STOP].fd, 1);
    pthread_join(acceptor->thread, NULL);
    for (size_t i = 0; i < acceptor->count; i++) {
        if (i != LISTENER)
            drop_fd(&acceptor->watches[i].fd);
    }
    free(acceptor);
}
