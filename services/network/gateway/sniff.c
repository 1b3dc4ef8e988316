#include "services/network/gateway/sniff.h"

#include <ctype.h>
#include <string.h>

#define TLS_HANDSHAKE_RECORD 0x16

enum sniffed sniff(const char *data, size_t size)
{
    if (size > 0 && data[0] == TLS_HANDSHAKE_RECORD)
        return SNIFFED_TLS;
    size_t length = 0;
    while (length < size && (isupper((unsigned char)data[length]) || data[length] == '-'))
        length++;
    if (length == size)
        return size < SNIFF_SIZE ? SNIFFED_TOO_LITTLE : SNIFFED_OTHER;
    if (length == 0 || data[length] != ' ')
        return SNIFFED_OTHER;
    return length == 3 && memcmp(data, "PRI", 3) == 0 ? SNIFFED_HTTP2 : SNIFFED_HTTP1;
}
