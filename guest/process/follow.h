#pragma once

#include "guest/process/process.h"

/* A call that reads a command's output. None of these is called with the table's mutex held. */
struct follower {
    struct call *call;
    struct process *process; /* held, with `reader` attached; or NULL */
    struct output_reader reader;
    uint64_t output_at_attach;
    bool stops_early; /* it wants only the output so far */
    bool rewound;
};

/* Each of these fills a follower that has only its `call` set. */
int follower_start(struct follower *follower, const struct launch *launch, bool unlisted,
                   struct error *err);
int follower_attach(struct follower *follower, const Berth__V1__AttachRequest *request,
                    struct error *err);

/* Suits AUTO. */
void follower_close(struct follower *follower);

/* Replies with the command's events, to its end. */
int follower_send_events(struct follower *follower, struct error *err);

/* Waits for the command's end, and replies with its result. */
int follower_send_result(struct follower *follower, struct error *err);
