#pragma once

#include <pthread.h>

#include "lib/error/error.h"
#include "services/volume/cancel.h"

/* Lets one call at a time work on a name, so that a second finds the first one's result. */
struct turns {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    struct turn *held;
};

// clang-format off
#define TURNS_INIT {.mutex = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER}
// clang-format on

/* Lives on its holder's stack. Zero is not held. */
struct turn {
    struct turns *turns;
    const char *name;
    struct turn *next;
};

/* Waits until nobody else has `name`, which it borrows. Fails only if cancelled. */
int turn_take(struct turns *turns, const char *name, const struct cancel *cancel, struct turn *turn,
              struct error *err);

/* Suits AUTO. */
void turn_end(struct turn *turn);
