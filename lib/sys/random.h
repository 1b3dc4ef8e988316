#pragma once

#include <stddef.h>

/* Fills `out` from the kernel's generator. Aborts if there is none: nothing is safe without it. */
void random_fill(void *out, size_t size);
