#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include "lib/error/error.h"

/* An IPv6 address, or an IPv4 one in its mapped form (::ffff:a.b.c.d). */
struct address {
    uint8_t bytes[16];
};

/* The addresses that share the first `length` of `first`'s 128 bits. */
struct address_range {
    struct address first;
    uint8_t length;
};

#define ADDRESS_TEXT_SIZE INET6_ADDRSTRLEN
/* Where an IPv4 address starts within `bytes`. */
#define ADDRESS_V4_OFFSET 12

/* Takes dotted quads and IPv6's text form, and none of inet_aton()'s octal or short forms. */
bool address_parse(const char *text, struct address *out);

/* Returns `out`. */
const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);

/* From four bytes in network order. */
struct address address_from_v4(const void *four_bytes);

bool address_is_v4(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* Returns false for a family other than IPv4 and IPv6. `out_port` may be NULL. */
bool address_from_socket(const struct sockaddr *socket, struct address *out, uint16_t *out_port);

/* Returns the length of what it wrote. */
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);

/* Reads "10.0.0.0/8", "fd00::/8" or a single address. */
int address_range_parse(const char *text, struct address_range *out, struct error *err);

/* IPv4 addresses are only in IPv4 ranges: ::/0 does not hold them. */
bool address_range_holds(const struct address_range *range, const struct address *address);

/* The IPv4 address that a NAT64 or 6to4 address leads to. Returns false for any other. */
bool address_unwrap(const struct address *address, struct address *out);

/* The ranges that are not the public internet: loopback, private, link-local and the like. */
const struct address_range *address_special_ranges(size_t *out_count);

/* False for those ranges, and for an IPv6 address that leads into one. */
bool address_is_public(const struct address *address);
