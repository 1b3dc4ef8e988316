#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <termios.h>

/* The user's terminal, while a command has one of its own. Zero is a terminal left as it was. */
struct terminal {
    bool raw;
    struct termios saved;
};

/* Passes every key on unchanged, if standard input is a terminal. */
void terminal_make_raw(struct terminal *terminal);

/* Suits AUTO. */
void terminal_restore(struct terminal *terminal);

/* The size of the terminal on any standard stream, or else 24 by 80. */
void terminal_size(uint32_t *rows, uint32_t *columns);
