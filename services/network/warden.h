#pragma once

#include "services/network/egress.h"

/* Where one network keeps its things. */
struct warden_paths {
    const char *id;
    const char *namespace;
    const char *record_folder;
    const char *socket;
};

/* A thread that keeps one network's gateway running under the policy in its record: it adopts the
 * gateway or starts it, answers it, and replaces it if it dies. A sandbox that may reach nothing
 * gets one only once it asks DNS for something. */
struct warden;

/* Copies the paths, and borrows `egress`. */
int warden_start(const struct egress *egress, const struct warden_paths *paths, struct warden **out,
                 struct error *err);

/* Says that the record has changed. */
void warden_notify(struct warden *warden);

/* Returns once nothing can pass under an earlier policy than the last one that it was told of. */
int warden_await(struct warden *warden, struct error *err);

/* Ends the thread, and leaves the gateway running. Accepts NULL. */
void warden_free(struct warden *warden);

/* Ends a network's gateway, if it has one. No warden may be running for it. */
int warden_stop_gateway(const struct warden_paths *paths, struct error *err);
