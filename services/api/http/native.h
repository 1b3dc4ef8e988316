#pragma once

#include "services/api/http/door.h"

/* Berth's own HTTP API. It turns each request into a call on the api's own gRPC services, so that
 * the two cannot differ. */
extern const struct door native_door;
