#include "lib/trace/trace.h"

#include <stdint.h>
#include <string.h>

#include "lib/sys/random.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

/* VERSION-ID-PARENT-FLAGS, in lower-case hex. */
#define ID_AT 3
#define PARENT_AT 36
#define FLAGS_AT 53
#define LENGTH (TRACE_PARENT_SIZE - 1)
#define HEX "0123456789abcdef"

static _Thread_local bool active;
/* Empty until a new trace is first needed, which for most of a guest's traffic is never. */
static _Thread_local char current[TRACE_PARENT_SIZE];

static bool is_field(const char *text, size_t digits)
{
    return strspn(text, HEX) == digits && text[digits] == '-';
}

static bool is_id(const char *text, size_t digits)
{
    return is_field(text, digits) && strspn(text, "0") < digits;
}

/* A later version may add fields, and must keep these. */
static bool is_well_formed(const char *text)
{
    return is_field(text, 2) && !text_after(text, "ff") && is_id(text + ID_AT, 32) &&
           is_id(text + PARENT_AT, 16) && strspn(text + FLAGS_AT, HEX) == 2 &&
           (text[LENGTH] == '\0' || (text[LENGTH] == '-' && !text_after(text, "00")));
}

void trace_begin(const char *traceparent)
{
    active = true;
    current[0] = '\0';
    if (!traceparent || !is_well_formed(traceparent))
        return;
    memcpy(current, traceparent, LENGTH);
    current[0] = current[1] = '0';
}

void trace_end(void)
{
    active = false;
    current[0] = '\0';
}

const char *trace_parent(void)
{
    if (active && !*current) {
        uint8_t bytes[24];
        char hex[2 * sizeof(bytes) + 1];
        random_fill(bytes, sizeof(bytes));
        hex_encode(bytes, sizeof(bytes), hex);
        text_format(current, sizeof(current), "00-%.32s-%s-00", hex, hex + 32);
    }
    return active ? current : NULL;
}

bool trace_id(char out[TRACE_ID_SIZE])
{
    const char *parent = trace_parent();
    if (parent)
        text_format(out, TRACE_ID_SIZE, "%.32s", parent + ID_AT);
    return parent != NULL;
}

bool trace_is_sampled(void)
{
    return *current && strchr("13579bdf", current[LENGTH - 1]);
}
