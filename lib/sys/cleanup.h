#pragma once

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Runs `fn(&variable)` when the variable leaves scope. Initialise it where it is declared, and
 * never `goto` past one. */
#define AUTO(fn) __attribute__((cleanup(fn)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void drop_fd(int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static inline void drop_folder(DIR **folder)
{
    if (*folder)
        (void)closedir(*folder);
}

/* For any pointer from malloc. */
static inline void drop_memory(void *pointer)
{
    free(*(void **)pointer);
}

/* Hands a descriptor on, so that its AUTO variable no longer closes it. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* The same for a pointer variable. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline pthread_mutex_t *hold_mutex(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void drop_mutex(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` to the end of the enclosing block. One to a block. */
#define LOCKED(mutex)                                                                              \
    AUTO(drop_mutex) __attribute__((unused)) pthread_mutex_t *locked_ = hold_mutex(mutex)
