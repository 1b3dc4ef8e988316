#pragma once

#include "guest/file/place.h"

/* The bytes of ReadFile and WriteFile. */

#define TRANSFER_CHUNK_SIZE (256 * KIB)

/* Replies with chunks. */
struct download {
    struct call *call;
    Berth__V1__FileInfo *info; /* goes with the first chunk */
};

int download_send(struct download *download, const void *data, size_t size, struct error *err);

/* Takes the data of a stream of requests. Set `call` and `first`, and leave the rest zero. */
struct upload {
    struct call *call;
    ProtobufCBinaryData first;
    struct arena arena;
    bool ended;
};

/* Sets `*out` to more data, which is valid until the next call and empty only at the end. */
int upload_next(struct upload *upload, ProtobufCBinaryData *out, struct error *err);

/* Suits AUTO. */
void upload_close(struct upload *upload);

int transfer_send_file(struct place *place, struct error *err);

int transfer_receive_file(const struct place *place, const Berth__V1__WriteFileRequest *request,
                          struct upload *upload, struct error *err);
