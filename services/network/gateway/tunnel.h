#pragma once

#include "services/network/gateway/codec.h"
#include "services/network/gateway/dial.h"

/* Carries a guest's connection to a server unread, with each half-close. It runs within its flow's
 * task. */
struct tunnel;

/* Borrows all. Returns NULL for want of memory. */
struct tunnel *tunnel_new(struct gateway *gateway, struct task *task, struct stream *guest,
                          const struct route *route);

/* Accepts NULL. */
void tunnel_free(struct tunnel *tunnel, bool reset);

enum pump_result tunnel_pump(struct tunnel *tunnel);

/* Whether a new policy allows the address that it dialled. */
bool tunnel_address_stands(const struct tunnel *tunnel);
