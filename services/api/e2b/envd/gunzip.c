#include "services/api/e2b/envd/gunzip.h"

#include <stdbool.h>
#include <stdlib.h>
#include <zlib.h>

#define GZIP_ONLY 16

struct gunzip {
    z_stream stream;
    bool at_end;
    gunzip_sink sink;
    void *context;
    Bytef output[128 * 1024];
};

int gunzip_new(gunzip_sink sink, void *context, struct gunzip **out, struct error *err)
{
    struct gunzip *gunzip = calloc(1, sizeof(*gunzip));
    if (!gunzip || inflateInit2(&gunzip->stream, GZIP_ONLY + MAX_WBITS) != Z_OK) {
        free(gunzip);
        return error_no_memory(err);
    }
    gunzip->sink = sink;
    gunzip->context = context;
    *out = gunzip;
    return 0;
}

int gunzip_read(struct gunzip *gunzip, const void *data, size_t size, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = (Bytef *)data;
    stream->avail_in = (uInt)size;
    for (bool more = size > 0; more;) {
        if (gunzip->at_end)
            (void)inflateReset(stream); /* one gzip stream may follow another */
        stream->next_out = gunzip->output;
        stream->avail_out = sizeof(gunzip->output);
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_set(err, ERROR_INVALID, "the body is not sound gzip: %s",
                             stream->msg ?: zError(status));
        gunzip->at_end = status == Z_STREAM_END;
        size_t count = sizeof(gunzip->output) - stream->avail_out;
        if (count > 0 && gunzip->sink(gunzip->context, gunzip->output, count, err) < 0)
            return -1;
        more = stream->avail_in > 0 || (stream->avail_out == 0 && !gunzip->at_end);
    }
    return 0;
}

int gunzip_check_end(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->at_end ? 0 : error_set(err, ERROR_INVALID, "the gzip body is cut short");
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip)
        (void)inflateEnd(&gunzip->stream);
    free(gunzip);
}
