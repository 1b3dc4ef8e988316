#include "guest/process/oom.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define RECORD_MAX 2048

void oom_counter_open(struct oom_counter *counter)
{
    *counter = (struct oom_counter){.log_fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    (void)lseek(counter->log_fd, 0, SEEK_END);
}

uint64_t oom_counter_read(struct oom_counter *counter)
{
    for (;;) {
        char record[RECORD_MAX + 1];
        ssize_t size = read(counter->log_fd, record, RECORD_MAX);
        if (size < 0 && errno == EPIPE)
            continue; /* older records were overwritten */
        if (size <= 0)
            return counter->kills;
        record[size] = '\0';
        if (strstr(record, "ut of memory") && strstr(record, "Killed process"))
            counter->kills++;
    }
}
