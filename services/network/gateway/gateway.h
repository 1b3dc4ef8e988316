#pragma once

#include <stddef.h>
#include <stdint.h>

#include "services/network/gateway/io/loop.h"
#include "services/network/gateway/io/meter.h"

/* One sandbox's way out. What a guest's connection passes through:
 *
 *   flow -+- tunnel ------------------------------------------------- dial    bytes, unread
 *         '- session - guest codec - exchange - server codec - upstream - dial    requests
 *
 * judge.h decides which, and whether. This is what all the parts share. */
struct gateway {
    struct loop loop;
    /* Replaced with each policy, so keep no pointer into it from one run to the next. Every task is
     * then woken, and one that carries traffic looks at `generation` before it moves a byte. */
    const struct rules *rules;
    uint64_t generation;

    struct link *link;
    struct resolver *resolver;
    struct book *book;
    struct tls *tls;
    struct leaves *leaves;

    struct meter upload, download;
    size_t connection_count, dns_connection_count, upstream_count, exchange_count;
};
