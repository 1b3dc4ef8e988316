#pragma once

#include "berth/v1/file.pb-c.h"
#include "guest/server/call.h"

/* The methods of FileService that watch. */

int watch_stream(struct call *call, const Berth__V1__WatchFilesRequest *request, struct error *err);
int watch_create(struct call *call, const Berth__V1__WatchFilesRequest *request, struct error *err);
int watch_take(struct call *call, const Berth__V1__WatcherRef *request, struct error *err);
int watch_delete(struct call *call, const Berth__V1__WatcherRef *request, struct error *err);
