#pragma once

#include "lib/error/error.h"

/* Shared libraries that are loaded only when needed. Linking libcurl and libarchive would add some
 * 40 objects, and several times its own start-up, to every run of `berth`.
 *
 * List a library's functions as `#define CALLS(X) X(one) X(two)`. Then
 * `struct { CALLS(LIBRARY_POINTER) }` holds a typed pointer to each, and `{CALLS(LIBRARY_NAME)
 * NULL}` names them for library_load(). */
#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function,

/* Fills `pointers`, such a struct, from the library `file`, which stays loaded for good. */
int library_load(const char *file, const char *const *names, void *pointers, struct error *err);
