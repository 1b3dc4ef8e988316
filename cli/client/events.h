#pragma once

#include <jansson.h>

#include "cli/client/api.h"

/* A stream of events that outlasts its connection: when that breaks, or a service behind the API
 * restarts, it is asked for again with Last-Event-ID, for as long as the client's limits allow. */
struct event_stream {
    /* Its `headers` are not used. `on_event` may change it, to resume by another route. */
    struct api_request request;
    /* Returns 0 to go on, 1 after the last event, or -1. Borrows `event`. */
    int (*on_event)(void *context, json_t *event, struct error *err);
    void *context;
    /* The API may end the stream before `on_event` has seen a last event. */
    bool may_end;
};

int events_follow(struct api *api, struct event_stream *stream, struct error *err);
