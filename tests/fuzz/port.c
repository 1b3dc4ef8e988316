/* What a guest says to the outside. As an answer on a port, no header of it can add a line to our
 * own response; as output for a model, it is always text that JSON can hold. */

#include <string.h>

#include "cli/mcp/excerpt.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/port/answer.h"
#include "tests/fuzz/target.h"

#define EXCERPT_LIMIT 64

/* The first byte chooses the request, how the answer starts, and how it is cut into pieces. */
static void read_answer(uint8_t choices, const uint8_t *data, size_t size)
{
    static const char *const starts[] = {"", "HTTP/1.1 ", "HTTP/1.1 200 OK\r\n",
                                         "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"};
    AUTO(answer_free) struct answer answer = {.to_head = choices & 1, .to_upgrade = choices & 2};
    const char *start = starts[choices >> 2 & 3];
    size_t step = 1 + (size_t)(choices >> 4) * 7;
    struct error err;
    int result = answer_feed(&answer, start, strlen(start), &err);
    for (size_t at = 0; result == 0 && at < size; at += step)
        result = answer_feed(&answer, data + at, size - at < step ? size - at : step, &err);
    if (result < 0 || !answer.status)
        return;
    (void)answer_end(&answer, &err);

    bool switches = answer.status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    REQUIRE(switches ? answer.to_upgrade : answer.status >= HTTP_STATUS_OK);
    REQUIRE(switches || answer.body.size <= answer.size);
    for (size_t i = 0; i < answer.header_count; i++) {
        REQUIRE(*answer.headers[i].name && !strpbrk(answer.headers[i].name, "\r\n\t :"));
        REQUIRE(!strpbrk(answer.headers[i].value, "\r\n\t"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    read_answer(data[0], data + 1, size - 1);

    AUTO(excerpt_free) struct excerpt excerpt = {.limit = EXCERPT_LIMIT};
    AUTO(buffer_free) struct buffer text = {0};
    excerpt_add(&excerpt, data, size);
    excerpt_write(&excerpt, &text);
    REQUIRE(text_is_plain(text.data, text.size));
    return 0;
}
