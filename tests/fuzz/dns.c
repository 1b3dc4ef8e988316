/* A guest's DNS query: only the allowed name is ever looked up, and the reply is well formed. */

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/dns/question.h"
#include "services/network/gateway/dns/resolver.h"
#include "tests/fuzz/harness.h"

#define REPLY_MAX 512

struct lookup *lookup_start(struct resolver *resolver, const char *name, ldns_rr_type type,
                            struct task *task)
{
    REQUIRE(text_equal(name, HARNESS_NAME));
    return malloc(1);
}

enum lookup_status lookup_status(const struct lookup *lookup)
{
    return LOOKUP_ANSWERED;
}

const ldns_rr *lookup_record(const struct lookup *lookup, size_t index)
{
    return NULL;
}

bool lookup_address(const struct lookup *lookup, size_t index, struct address *out)
{
    return index == 0 && address_parse("2001:db8::1", out);
}

void lookup_drop(struct lookup **lookup)
{
    free(TAKE(*lookup));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct question *question = question_start(harness_gateway(), data, size, NULL);
    if (!question)
        return 0;
    AUTO(buffer_free) struct buffer reply = {0};
    REQUIRE(question_reply(question, REPLY_MAX, &reply));
    question_free(question);

    ldns_pkt *packet;
    REQUIRE(reply.size <= REPLY_MAX);
    REQUIRE(ldns_wire2pkt(&packet, (uint8_t *)reply.data, reply.size) == LDNS_STATUS_OK);
    REQUIRE(ldns_pkt_qr(packet) && ldns_pkt_id(packet) == LDNS_ID_WIRE(data));
    ldns_pkt_free(packet);
    return 0;
}
