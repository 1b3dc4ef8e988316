#pragma once

#include "services/api/http/door.h"

/* The public listener, on BERTH_LISTEN. It hands each request to one of its doors. */
struct http_front;

/* `doors` must outlive the front. Requests for a door that is NULL go to the native one. */
int http_front_start(struct api *api, const struct door *const doors[DOOR_COUNT],
                     struct http_front **out, struct error *err);

/* Accepts NULL. */
void http_front_stop(struct http_front *front);
