#include "lib/text/id.h"

#include <stdint.h>
#include <string.h>

#include "lib/sys/random.h"
#include "lib/text/buffer.h"

#define GENERATED_LENGTH 20

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz0123456789";

void id_generate(char out[ID_SIZE])
{
    uint32_t draws[GENERATED_LENGTH];
    random_fill(draws, sizeof(draws));
    for (size_t i = 0; i < GENERATED_LENGTH; i++)
        out[i] = alphabet[draws[i] % (i == 0 ? 26 : 36)];
    out[GENERATED_LENGTH] = '\0';
}

bool id_is_valid(const char *id)
{
    size_t length = strspn(id, alphabet);
    return length > 0 && length < ID_SIZE && id[length] == '\0';
}

int id_check(const char *id, const char *field, struct error *err)
{
    if (id_is_valid(id))
        return 0;
    return error_set(err, ERROR_INVALID, "%s must be 1 to %d lower-case letters and digits", field,
                     ID_SIZE - 1);
}

void id_list_add(struct buffer *list, const char *id)
{
    buffer_printf(list, "%s%s", list->size ? " " : "", id);
}

const char *id_list_text(const struct buffer *list)
{
    return list->data ? list->data : "";
}
