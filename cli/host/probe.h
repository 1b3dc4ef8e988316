#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* True if the server at `name`, a socket in the run folder, starts its answer with `expected`. */
bool probe_socket(const char *name, const void *request, size_t size, char expected,
                  int64_t deadline_ms);
