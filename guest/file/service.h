#pragma once

#include "guest/server/server.h"

/* FileService. */
extern const struct service file_service;
