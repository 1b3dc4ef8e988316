#pragma once

#include "lib/policy/policy.h"
#include "services/network/egress.h"

/* The service's end of one connection to a gateway, under one policy. It stands between the gateway
 * and the vault: it says itself whose each call is, and checks it against the policy. */
struct broker {
    const struct egress *egress;
    const Berth__V1__NetworkRecord *record;
    const struct policy *policy;
    int fd;
};

/* Sends the gateway its configuration, and waits until that is in force. */
int broker_configure(const struct broker *broker, struct error *err);

/* Answers calls. Returns 0 once `wake_fd` is readable, or -1 if the gateway is gone or at fault. */
int broker_serve(const struct broker *broker, int wake_fd, struct error *err);
