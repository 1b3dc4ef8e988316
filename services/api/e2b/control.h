#pragma once

#include "services/api/http/door.h"

/* E2B's control plane and its volumes' contents, as calls on the api's own gRPC services. */
extern const struct door e2b_door;
