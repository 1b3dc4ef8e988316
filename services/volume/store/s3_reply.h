#pragma once

#include "services/volume/store/driver.h"

/* What an S3 server's replies mean. */

/* Fills `err` for a reply with a status other than 2xx, as driver.h describes, and returns -1. */
int s3_reply_failure(long status, const struct buffer *body, struct error *err);

/* Gives the request the page of objects in a ListBucketResult. */
int s3_reply_list(const struct buffer *body, struct store_request *request, struct error *err);
