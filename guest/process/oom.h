#pragma once

#include <stdint.h>

/* Counts the processes that the kernel has killed for want of memory. It follows the kernel's log,
 * which costs one empty read when nothing has happened; a memory cgroup would tax every page. */
struct oom_counter {
    int log_fd;
    uint64_t kills;
};

void oom_counter_open(struct oom_counter *counter);
uint64_t oom_counter_read(struct oom_counter *counter);
