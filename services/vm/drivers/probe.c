#include "services/vm/drivers/probe.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"

#define ANSWER_MAX 4096

char *probe_ask(char *program, char *option, char *value, struct arena *arena, struct error *err)
{
    int ends[2];
    char *answer = arena_alloc(arena, ANSWER_MAX + 1, 1);
    if (!answer || pipe2(ends, O_CLOEXEC) < 0) {
        error_record_errno(err, errno, "run %s", program);
        return NULL;
    }
    pid_t pid;
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn(&pid, program, &actions, NULL,
                              (char *[]){program, option, value, NULL}, (char *[]){NULL});
    (void)posix_spawn_file_actions_destroy(&actions);
    drop_fd(&ends[1]);
    ssize_t size = io_read_full(ends[0], answer, ANSWER_MAX, CLOCK_NEVER, err);
    drop_fd(&ends[0]);
    if (failure) {
        error_record_errno(err, failure, "run %s", program);
        err->kind = ERROR_UNSUPPORTED;
        return NULL;
    }
    (void)waitpid(pid, NULL, 0);
    return size < 0 ? NULL : answer;
}

int probe_cpu(struct error *err)
{
    unsigned eax, ebx, ecx, edx;
    bool vmx = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & (1U << 5));
    bool svm = __get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & (1U << 2));
    if (!vmx && !svm)
        return error_set(err, ERROR_UNSUPPORTED, "the CPU has neither vmx nor svm, so no KVM");
    return 0;
}
