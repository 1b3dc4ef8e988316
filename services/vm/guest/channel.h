#pragma once

#include "lib/error/error.h"

/* The way to one VM's agent. It connects anew for each call, so it holds nothing in the guest and
 * a pause only delays the calls in progress. Counted by reference, and safe from any thread.
 *
 * Keep one for each VM: when the agent first hears from a channel, it drops the connections of all
 * earlier ones, which a snapshot may have kept. */
struct guest_channel;

/* Opens the VM's network namespace and sends nothing. Calls need CAP_SYS_ADMIN, to enter it. */
int guest_channel_open(const char *namespace_path, struct guest_channel **out, struct error *err);

/* Takes another reference, and returns `channel`. */
struct guest_channel *guest_channel_hold(struct guest_channel *channel);

/* Gives up a reference and clears `*channel`, which may be NULL. Suits AUTO. */
void guest_channel_drop(struct guest_channel **channel);

/* Makes every call, in progress or later, fail with ERROR_UNAVAILABLE and this message, which is
 * copied. Does not wait for them. The first reason stays. Accepts NULL. */
void guest_channel_break(struct guest_channel *channel, const char *reason);
