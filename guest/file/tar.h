#pragma once

#include "guest/file/transfer.h"

/* Folders travel as tar archives. Both of these move the thread's working folder. */

/* Replies with an archive of the place, whose first entry is the place under its last name. */
int tar_send(struct place *place, struct error *err);

/* Unpacks an archive in the place, which is made if missing. Each file appears whole or not at all,
 * but a failure leaves those before it. */
int tar_receive(const struct place *place, struct upload *upload, struct error *err);
