#include "services/network/gateway/http/authority.h"

#include <string.h>

#include "lib/text/quantity.h"
#include "lib/text/text.h"

bool authority_parse(const char *text, struct authority *out)
{
    size_t length = strcspn(text, ":");
    uint64_t port = 0;
    struct error ignored;
    if (text[length] && (quantity_parse_count(text + length + 1, &port, &ignored) < 0 ||
                         port == 0 || port > UINT16_MAX))
        return false;
    out->port = (uint16_t)port;
    if (name_normalise(text, length, out->name))
        return true;

    char address[ADDRESS_TEXT_SIZE];
    out->name[0] = '\0';
    return text_format(address, sizeof(address), "%.*s", (int)length, text) &&
           address_parse(address, &out->address);
}
