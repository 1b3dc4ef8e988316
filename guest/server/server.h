#pragma once

#include "guest/server/call.h"

/* A handler blocks as it likes, on a thread that has its own working folder and umask. It gets the
 * call's first request, as its own type in place of `void`, and sends replies with call_reply(). */
struct method {
    const char *name;
    int (*handle)(struct call *call, const void *request, struct error *err);
};

// clang-format off
#define METHOD(name, fn) {(name), (int (*)(struct call *, const void *, struct error *))(fn)}
// clang-format on

struct service {
    const ProtobufCServiceDescriptor *descriptor;
    const struct method *methods; /* ends with {0} */
};

/* Serves the connections of a blocking `listener` for good, on threads of its own. Borrows
 * `services`, which ends with NULL. */
int server_start(int listener, const struct service *const *services, struct agent *agent,
                 struct error *err);
