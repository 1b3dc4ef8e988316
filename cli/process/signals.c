#include "cli/process/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

#include "lib/sys/cleanup.h"

static int catch_signals(int fd, bool resize)
{
    static const int passed_on[] = {SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&caught, passed_on[i]);
    /* A blocked signal is queued even if it is ignored, which would defeat nohup. */
    struct sigaction hang_up;
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&caught, SIGHUP);
    if (resize)
        sigaddset(&caught, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    return signalfd(fd, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

int signals_catch(struct error *err)
{
    (void)signal(SIGPIPE, SIG_IGN);
    /* In the background, reading the terminal then fails, rather than stopping this process. */
    (void)signal(SIGTTIN, SIG_IGN);
    int fd = catch_signals(-1, false);
    return fd < 0 ? error_errno(err, errno, "catch signals") : fd;
}

void signals_catch_resize(int fd)
{
    (void)catch_signals(fd, true);
}

int signals_take(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}
