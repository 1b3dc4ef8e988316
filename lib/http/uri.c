#include "lib/http/uri.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

int uri_decode(const char *text, size_t length, struct arena *arena, struct uri_text *out,
               struct error *err)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    if (!percent_decode(text, length, &decoded))
        return error_set(err, ERROR_INVALID, "the URL has a %% without two hex digits after it");
    const char *copy = decoded.failed ? NULL : arena_copy(arena, decoded.data, decoded.size);
    if (!copy)
        return error_no_memory(err);
    *out = (struct uri_text){copy, decoded.size};
    return 0;
}

static int decode_form(const char *text, size_t length, struct arena *arena, struct uri_text *out,
                       struct error *err)
{
    char *copy = arena_copy(arena, text, length);
    if (!copy)
        return error_no_memory(err);
    if (!strchr(copy, '/')) {
        for (char *plus = strchr(copy, '+'); plus; plus = strchr(plus, '+'))
            *plus = ' ';
    }
    return uri_decode(copy, length, arena, out, err);
}

int uri_next_parameter(const char **query, struct arena *arena, struct uri_parameter *out,
                       struct error *err)
{
    const char *start = *query + strspn(*query, "&");
    if (!*start)
        return 0;
    size_t name_length = strcspn(start, "=&");
    const char *value = start + name_length + (start[name_length] == '=');
    size_t value_length = strcspn(value, "&");

    struct uri_text name;
    if (decode_form(start, name_length, arena, &name, err) < 0 ||
        decode_form(value, value_length, arena, &out->value, err) < 0)
        return -1;
    if (!text_is_plain(name.data, name.size))
        return error_set(err, ERROR_INVALID, "the name of a query parameter is not text");
    out->name = name.data;
    *query = value + value_length;
    return 1;
}
