/* The tokens and keys that a request shows, and the encodings that they and other values come in.
 */

#include "services/api/tenancy/token.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/api/node/snapshot.h"
#include "services/api/tenancy/api_key.h"
#include "tests/fuzz/target.h"

/* Nothing here may ask for a key. */
int snapshot_key(const struct api *api, const char *project_id, struct arena *arena,
                 ProtobufCBinaryData *out, struct error *err)
{
    abort();
}

static void try_credential(const char *text)
{
    enum token_kind kind;
    char id[ID_SIZE];
    if (token_parse(text, &kind, id))
        REQUIRE(*id && strstr(text, id) && !strpbrk(id, "_/.\"\r\n ") && !api_key_is_valid(text));
    REQUIRE(!api_key_is_valid(text) || strlen(text) < API_KEY_SIZE);
}

static void try_encodings(const char *data, size_t size)
{
    AUTO(buffer_free) struct buffer any = {0};
    AUTO(buffer_free) struct buffer encoded = {0};
    AUTO(buffer_free) struct buffer decoded = {0};
    (void)base64_decode(data, size, &any);
    (void)percent_decode(data, size, &any);
    REQUIRE(any.size <= 2 * size);

    base64_encode(data, size, &encoded);
    size_t first_size = encoded.size;
    percent_encode(data, size, "", &encoded);
    REQUIRE(base64_decode(encoded.data, first_size, &decoded) &&
            percent_decode(encoded.data + first_size, encoded.size - first_size, &decoded));
    REQUIRE(decoded.size == 2 * size && memcmp(decoded.data, data, size) == 0 &&
            memcmp(decoded.data + size, data, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    AUTO(buffer_free) struct buffer text = {0};
    buffer_append(&text, data, size);
    try_credential(text.data);
    try_encodings((const char *)data, size);
    return 0;
}
