#pragma once

#include "services/network/gateway/gateway.h"

/* Accepts a guest's connections on one socket, once there are rules to judge them by. */
struct listener {
    struct task task;
    struct watch watch;
    struct gateway *gateway;
    int fd;
    void (*take)(struct gateway *gateway, int fd);
};

int listener_start(struct listener *listener, struct gateway *gateway, int fd,
                   void (*take)(struct gateway *, int fd), struct error *err);
