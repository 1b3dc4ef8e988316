#include "lib/policy/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define V4_PREFIX_BITS (ADDRESS_V4_OFFSET * 8)

// clang-format off
#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, V4_PREFIX_BITS + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, bits}
// clang-format on

static const struct address_range all_v4 = V4(0, 0, 0, 0, 0);
static const struct address_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b);
static const struct address_range six_to_four = V6(16, 0x20, 0x02);

/* The ranges kept for documentation are left out: nothing private lives there, and test rigs use
 * them to stand for the internet. */
static const struct address_range special[] = {
    V4(0, 0, 0, 0, 8),                          /* "this network": 0.0.0.0 reaches the host */
    V4(10, 0, 0, 0, 8),                         /* private */
    V4(100, 64, 0, 0, 10),                      /* carrier-grade NAT */
    V4(127, 0, 0, 0, 8),                        /* loopback */
    V4(168, 63, 129, 16, 32),                   /* Azure's host services */
    V4(169, 254, 0, 0, 16),                     /* link-local, with most clouds' metadata */
    V4(172, 16, 0, 0, 12),                      /* private */
    V4(192, 0, 0, 0, 24),                       /* protocol assignments */
    V4(192, 168, 0, 0, 16),                     /* private */
    V4(198, 18, 0, 0, 15),                      /* benchmarking */
    V4(224, 0, 0, 0, 3),                        /* multicast, reserved and broadcast */
    V6(96, 0),                                  /* unspecified, loopback and IPv4-compatible */
    V6(96, [8] = 0xff, 0xff),                   /* IPv4-translated */
    V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), /* a site's own NAT64 */
    V6(32, 0x20, 0x01),                         /* Teredo */
    V6(6, 0xfc),                                /* unique local, link-local and multicast */
};

struct address address_from_v4(const void *four_bytes)
{
    struct address address = all_v4.first;
    memcpy(address.bytes + ADDRESS_V4_OFFSET, four_bytes, 4);
    return address;
}

bool address_parse(const char *text, struct address *out)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    *out = address_from_v4(&v4);
    return true;
}

const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (address_is_v4(address))
        return inet_ntop(AF_INET, address->bytes + ADDRESS_V4_OFFSET, out, ADDRESS_TEXT_SIZE);
    return inet_ntop(AF_INET6, address->bytes, out, ADDRESS_TEXT_SIZE);
}

bool address_is_v4(const struct address *address)
{
    return memcmp(address->bytes, all_v4.first.bytes, ADDRESS_V4_OFFSET) == 0;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool address_from_socket(const struct sockaddr *socket, struct address *out, uint16_t *out_port)
{
    in_port_t port;
    if (socket->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;
        *out = address_from_v4(&v4->sin_addr);
        port = v4->sin_port;
    } else if (socket->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;
        memcpy(out->bytes, &v6->sin6_addr, sizeof(out->bytes));
        port = v6->sin6_port;
    } else {
        return false;
    }
    if (out_port)
        *out_port = ntohs(port);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    if (address_is_v4(address)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, address->bytes + ADDRESS_V4_OFFSET, sizeof(v4.sin_addr));
        memcpy(out, &v4, sizeof(v4));
        return sizeof(v4);
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&v6.sin6_addr, address->bytes, sizeof(v6.sin6_addr));
    memcpy(out, &v6, sizeof(v6));
    return sizeof(v6);
}

static struct address keep_bits(const struct address *address, unsigned length)
{
    struct address kept = {0};
    memcpy(kept.bytes, address->bytes, length / 8);
    if (length % 8)
        kept.bytes[length / 8] = address->bytes[length / 8] & (uint8_t)(0xff00 >> length % 8);
    return kept;
}

int address_range_parse(const char *text, struct address_range *out, struct error *err)
{
    char first[ADDRESS_TEXT_SIZE];
    struct address address;
    size_t slash = strcspn(text, "/");
    if (!text_format(first, sizeof(first), "%.*s", (int)slash, text) ||
        !address_parse(first, &address))
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not an address or a CIDR range", text);

    unsigned skipped = strchr(first, ':') ? 0 : V4_PREFIX_BITS;
    uint64_t length = 128 - skipped;
    if (text[slash] &&
        (quantity_parse_count(text + slash + 1, &length, err) < 0 || length > 128 - skipped))
        return error_set(err, ERROR_INVALID, "the prefix length of \"%.64s\" must be from 0 to %u",
                         text, 128 - skipped);

    struct address_range range = {.length = (uint8_t)(length + skipped)};
    range.first = keep_bits(&address, range.length);
    if (!address_equal(&range.first, &address))
        return error_set(err, ERROR_INVALID,
                         "\"%.64s\" has bits set past its prefix; its range starts at %s", text,
                         address_format(&range.first, first));
    *out = range;
    return 0;
}

bool address_range_holds(const struct address_range *range, const struct address *address)
{
    struct address kept = keep_bits(address, range->length);
    return address_equal(&kept, &range->first) &&
           address_is_v4(address) == address_is_v4(&range->first);
}

bool address_unwrap(const struct address *address, struct address *out)
{
    if (address_range_holds(&nat64, address))
        *out = address_from_v4(address->bytes + nat64.length / 8);
    else if (address_range_holds(&six_to_four, address))
        *out = address_from_v4(address->bytes + six_to_four.length / 8);
    else
        return false;
    return true;
}

const struct address_range *address_special_ranges(size_t *out_count)
{
    *out_count = COUNT_OF(special);
    return special;
}

bool address_is_public(const struct address *address)
{
    struct address inner;
    if (address_unwrap(address, &inner))
        address = &inner;
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        if (address_range_holds(&special[i], address))
            return false;
    }
    return true;
}
