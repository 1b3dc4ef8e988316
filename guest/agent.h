#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define AGENT_DRIVES 4

/* What the agent's handlers share. It lasts as long as the guest. */
struct agent {
    struct identity *identity;
    struct process_table *processes;
    struct metrics *metrics;
    _Atomic uint64_t disk_bytes; /* the size that the root file system was last grown to */
    int random_fd; /* opened at boot, since a wake needs it whatever has become of /dev */
    struct drive {
        atomic_bool mounted; /* stays set if the guest's root unmounts it */
        _Atomic uint64_t filled_bytes;
    } drives[AGENT_DRIVES];
    _Atomic(char *) file_root; /* the folder that file calls are confined to, or NULL */
};
