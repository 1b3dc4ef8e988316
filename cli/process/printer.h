#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Plays a command's events on this process's standard output and error, byte for byte. Zero is a
 * printer that has seen none. */
struct printer {
    uint32_t pid; /* once it has started */
    int status;   /* once it has ended */
    bool lost_output;
    bool output_failed; /* a write failed, with the errno in the error */
};

/* Suits `on_event` in events.h, with a printer as its context. Waits for a slow reader. */
int printer_print(void *context, json_t *event, struct error *err);
