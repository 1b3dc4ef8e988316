#include "services/api/e2b/name.h"

#include <string.h>

#include "lib/text/text.h"

#define NAME_MAX_BYTES 63
#define TAG_MAX_BYTES 128
#define TAGS_MAX 64

static int check_word(const char *noun, const char *word, size_t most, struct error *err)
{
    size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789._-");
    if (length == 0 || length > most || word[length])
        return error_set(err, ERROR_INVALID,
                         "\"%.128s\" is no %s: use 1 to %zu letters, digits, '.', '_' and '-'",
                         word, noun, most);
    return 0;
}

int e2b_name_parse(struct e2b_call *call, const char *text, struct e2b_name *out, struct error *err)
{
    char *whole = e2b_lower(call, text), *tag = e2b_lower(call, text);
    if (!whole || !tag)
        return error_no_memory(err);
    const char *name = strsep(&tag, ":");
    *out = (struct e2b_name){.name = name, .tag = tag ?: E2B_DEFAULT_TAG, .has_tag = tag != NULL};
    out->native = text_equal(out->tag, E2B_DEFAULT_TAG) ? name : whole;
    if (check_word("name", name, NAME_MAX_BYTES, err) < 0)
        return -1;
    return check_word("tag", out->tag, TAG_MAX_BYTES, err);
}

int e2b_name_read_tags(struct e2b_call *call, const json_t *tags, json_t *out, struct error *err)
{
    if (json_array_size(tags) > TAGS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d tags", TAGS_MAX);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *text = json_string_value(json_array_get(tags, i));
        const char *whole = strchr(text, ':') ? text : arena_printf(call->arena, "any:%s", text);
        struct e2b_name parsed;
        if (!whole)
            return error_no_memory(err);
        if (e2b_name_parse(call, whole, &parsed, err) < 0)
            return -1;
        if (json_array_append_new(out, json_string(parsed.tag)) < 0)
            return error_no_memory(err);
    }
    return 0;
}
