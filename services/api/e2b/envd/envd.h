#pragma once

#include "services/api/http/door.h"

/* E2B's in-guest protocol, ended here: each request becomes calls of the api's own ProcessService
 * and FileService. Nothing is kept between requests, so any replica can serve any of them. */
extern const struct door envd_door;
