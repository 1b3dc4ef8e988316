#pragma once

#include <stddef.h>

/* Enough to tell any of them. */
#define SNIFF_SIZE 24

enum sniffed {
    SNIFFED_TOO_LITTLE,
    SNIFFED_TLS,
    SNIFFED_HTTP1,
    SNIFFED_HTTP2,
    SNIFFED_OTHER,
};

/* Tells what a client speaks from the first bytes that it sent. */
enum sniffed sniff(const char *data, size_t size);
