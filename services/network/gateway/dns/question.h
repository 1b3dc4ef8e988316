#pragma once

#include <stddef.h>

#include "lib/text/buffer.h"
#include "services/network/gateway/gateway.h"

#define QUESTION_SIZE_MAX 4096

/* One DNS query of the guest's. None of its bytes go further: if the policy allows its name, the
 * gateway asks for that name itself, and builds the reply. */
struct question;

/* Wakes `task` when the reply may be ready. Returns NULL for what deserves none. */
struct question *question_start(struct gateway *gateway, const void *query, size_t size,
                                struct task *task);

/* Returns false until it is ready. Then appends the reply, marked as truncated if the whole would
 * be over `limit`; or nothing, for want of memory. */
bool question_reply(struct question *question, size_t limit, struct buffer *out);

/* Accepts NULL. */
void question_free(struct question *question);
