#pragma once

#include "berth/v1/file.pb-c.h"
#include "guest/server/call.h"

/* A watched folder, and the changes in it that no one has taken yet. Safe from any thread. */
struct watcher;

int watcher_open(struct call *call, const Berth__V1__WatchFilesRequest *request,
                 struct watcher **out, struct error *err);

/* Becomes readable when watcher_gather() has work. */
int watcher_fd(const struct watcher *watcher);

/* Queues the changes that the kernel has told of. The thread must be acting as root. */
void watcher_gather(struct watcher *watcher);

/* Fills `out` with a page of the oldest changes, in `arena`, and forgets them. */
int watcher_take(struct watcher *watcher, struct arena *arena, Berth__V1__FileChanges *out,
                 struct error *err);

/* Clears `*watcher`, which may be NULL. Suits AUTO. */
void watcher_drop(struct watcher **watcher);
