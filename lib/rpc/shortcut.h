#pragma once

#include "lib/rpc/call.h"
#include "lib/rpc/pool.h"

/* Private to lib/rpc: a server's second Unix socket, which carries two-way streams as in frame.h.
 * The calls are checked, intercepted and counted as any other. */
struct shortcut;

/* `socket` is the path of the server's own. */
int shortcut_start(struct rpc_server *server, void *context, const char *socket, struct pool *pool,
                   struct shortcut **out, struct error *err);

/* Takes no more calls, and ends each when it next waits for a message. Accepts NULL. */
void shortcut_stop(struct shortcut *shortcut);

/* After that, and once the pool's threads have ended. Accepts NULL. */
void shortcut_free(struct shortcut *shortcut);
