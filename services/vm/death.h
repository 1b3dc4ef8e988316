#pragma once

#include "berth/v1/keeper.pb-c.h"

#define DEATH_REASON_SIZE 400

/* Says why a VMM ended, in one line of printable ASCII. What comes from the console is the guest's
 * own word. `signal_notice` is the driver's, and may be NULL. */
void death_explain(const Berth__V1__Child *child, const char *signal_notice,
                   char out[DEATH_REASON_SIZE]);

/* The last line of a VMM's output, made as safe. */
void death_last_words(const Berth__V1__Child *child, char out[DEATH_REASON_SIZE]);
