#pragma once

#include "guest/file/place.h"

/* Replies with a page of the folder's entries. Its memory does not grow with the folder. */
int list_send_page(struct place *place, const Berth__V1__ListFilesRequest *request,
                   struct error *err);
