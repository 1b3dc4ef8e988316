#pragma once

#include <libmnl/libmnl.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* The room that a message has to grow in, until the next is begun. */
#define NETLINK_MESSAGE_MAX 4096

/* Requests that go to the kernel together. Zero is an empty batch. */
struct netlink_batch {
    struct buffer bytes;
    struct nlmsghdr *open;
    uint32_t count;
    /* Written in place of the batch once memory has run out, so that callers need no checks. */
    _Alignas(struct nlmsghdr) char spare[NETLINK_MESSAGE_MAX];
};

/* Begins a request with `extra_size` zeroed bytes of fixed header, for libmnl's functions to fill.
 * It is valid until the next call. */
struct nlmsghdr *netlink_begin(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                               size_t extra_size);

/* A socket in the calling thread's network namespace. */
int netlink_open(int protocol, struct error *err);

/* Sends the batch, and fails with the first error that the kernel reports. */
int netlink_send(int fd, struct netlink_batch *batch, struct error *err);

/* Suits AUTO. */
void netlink_batch_free(struct netlink_batch *batch);
