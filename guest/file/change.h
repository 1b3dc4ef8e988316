#pragma once

#include "guest/file/place.h"

/* FileService.ChangeFile. */
int change_file(struct call *call, const Berth__V1__ChangeFileRequest *request, struct error *err);
