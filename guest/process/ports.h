#pragma once

#include "guest/process/process.h"

/* Moves bytes between a command's standard streams and the table, and never blocks. Call these with
 * the table's mutex held. */

/* Has the supervisor watch just the ports that may move now. Call it after any change to the
 * command's input or readers. */
void ports_update(struct process *process);

/* Serves a port that epoll has reported. */
void ports_serve(struct port *port);

/* Queues input, and writes what fits at once. No earlier input may be waiting. */
int ports_feed(struct process *process, ProtobufCBinaryData data, bool ends, struct error *err);

/* For a command that has ended: closes its input, and takes the output that it left behind. */
void ports_finish(struct process *process);
