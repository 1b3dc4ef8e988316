#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error/error.h"

/* Whole reads and writes. A deadline (see clock.h) binds only a non-blocking descriptor, and
 * passing it is ERROR_DEADLINE. */

/* Waits until `fd` has one of poll()'s `events`, an error or a hang-up. */
int io_wait(int fd, short events, int64_t deadline_ms, struct error *err);

int io_write_all(int fd, const void *data, size_t size, int64_t deadline_ms, struct error *err);

/* Returns the number of bytes read, which is less than `size` only at the end of the input. */
ssize_t io_read_full(int fd, void *data, size_t size, int64_t deadline_ms, struct error *err);

int io_pwrite_all(int fd, const void *data, size_t size, off_t offset, struct error *err);

/* A file that ends early is ERROR_DATA_LOSS. */
int io_pread_all(int fd, void *data, size_t size, off_t offset, struct error *err);
