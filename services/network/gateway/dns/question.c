#include "services/network/gateway/dns/question.h"

#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/dns/resolver.h"
#include "services/network/gateway/judge.h"
#include "services/network/gateway/refusal.h"

#define RECORDS_MAX 128
#define TTL_MAX 60
/* 198.18.0.0/15, which is for benchmarks and is never dialled. */
#define STAND_IN_FIRST UINT32_C(0xc6120000)
#define STAND_IN_COUNT (UINT32_C(1) << 17)

struct question {
    struct gateway *gateway;
    struct task *task;
    ldns_pkt *reply;
    ldns_rr *asked; /* within the reply */
    struct route route;
    struct lookup *lookup;
    bool looking_for_v6;
};

/* Programs ask for these beside each address, or by themselves. */
static bool is_routine(ldns_rr_type type)
{
    return type == LDNS_RR_TYPE_AAAA || type == LDNS_RR_TYPE_HTTPS || type == LDNS_RR_TYPE_PTR;
}

/* Not AAAA, since guests have no IPv6, nor HTTPS, which would bring QUIC and hidden names. */
static bool is_looked_up(ldns_rr_type type)
{
    return type == LDNS_RR_TYPE_A || type == LDNS_RR_TYPE_SRV || type == LDNS_RR_TYPE_TXT ||
           type == LDNS_RR_TYPE_MX;
}

static ldns_pkt_rcode start_lookup(struct question *question, ldns_rr_type type)
{
    lookup_drop(&question->lookup);
    question->lookup =
        lookup_start(question->gateway->resolver, question->route.name, type, question->task);
    return question->lookup ? LDNS_RCODE_NOERROR : LDNS_RCODE_SERVFAIL;
}

/* A refusal is NXDOMAIN, because musl gives up its search list on any other. */
static ldns_pkt_rcode consider(struct question *question)
{
    /* ldns writes a dot or a NUL within a label as an escape, which no valid name has. */
    AUTO(drop_memory) char *text = ldns_rdf2str(ldns_rr_owner(question->asked));
    if (!text || !name_normalise(text, strlen(text), question->route.name) ||
        ldns_rr_get_class(question->asked) != LDNS_RR_CLASS_IN)
        return LDNS_RCODE_NXDOMAIN;

    ldns_rr_type type = ldns_rr_get_type(question->asked);
    struct policy_verdict verdict = judge_lookup(question->gateway->rules, question->route.name);
    if (verdict.access != POLICY_DENIED)
        return is_looked_up(type) ? start_lookup(question, type) : LDNS_RCODE_NOERROR;
    if (!is_routine(type))
        refusal_record_verdict(question->gateway, &question->route, NULL, &verdict, NULL);
    return LDNS_RCODE_NXDOMAIN;
}

static ldns_pkt_rcode read_query(struct question *question, const ldns_pkt *query)
{
    if (ldns_pkt_get_opcode(query) != LDNS_PACKET_QUERY)
        return LDNS_RCODE_NOTIMPL;
    if (ldns_rr_list_rr_count(ldns_pkt_question(query)) != 1)
        return LDNS_RCODE_FORMERR;
    question->asked = ldns_rr_clone(ldns_rr_list_rr(ldns_pkt_question(query), 0));
    if (!question->asked ||
        !ldns_pkt_push_rr(question->reply, LDNS_SECTION_QUESTION, question->asked)) {
        ldns_rr_free(question->asked);
        return LDNS_RCODE_SERVFAIL;
    }
    return consider(question);
}

struct question *question_start(struct gateway *gateway, const void *query, size_t size,
                                struct task *task)
{
    const uint8_t *wire = query;
    if (size < LDNS_HEADER_SIZE || LDNS_QR_WIRE(wire))
        return NULL;
    struct question *question = malloc(sizeof(*question));
    if (!question)
        return NULL;
    *question = (struct question){
        .gateway = gateway, .task = task, .reply = ldns_pkt_new(), .route.by_name = true};
    if (!question->reply) {
        free(question);
        return NULL;
    }
    ldns_pkt_set_id(question->reply, LDNS_ID_WIRE(wire));
    ldns_pkt_set_rd(question->reply, LDNS_RD_WIRE(wire));
    ldns_pkt_set_qr(question->reply, true);
    ldns_pkt_set_ra(question->reply, true);

    ldns_pkt *packet = NULL;
    bool parsed = size <= QUESTION_SIZE_MAX && ldns_wire2pkt(&packet, wire, size) == LDNS_STATUS_OK;
    ldns_pkt_set_rcode(question->reply, parsed ? read_query(question, packet) : LDNS_RCODE_FORMERR);
    ldns_pkt_free(packet);
    return question;
}

/* Owns `record`, and puts it under the name that was asked for: an alias's target is not granted.
 */
static void add_record(struct question *question, ldns_rr *record)
{
    ldns_rdf *owner = record ? ldns_rdf_clone(ldns_rr_owner(question->asked)) : NULL;
    if (owner) {
        ldns_rdf_deep_free(ldns_rr_owner(record));
        ldns_rr_set_owner(record, owner);
        ldns_rr_set_ttl(record, MIN(ldns_rr_ttl(record), TTL_MAX));
    }
    if (!owner || !ldns_pkt_push_rr(question->reply, LDNS_SECTION_ANSWER, record))
        ldns_rr_free(record);
}

/* For a name that the gateway can reach but that has no IPv4 address to show. Any will do, since
 * the gateway dials the name. */
static void add_stand_in(struct question *question)
{
    uint32_t hash = 0;
    for (const char *at = question->route.name; *at; at++)
        hash = (hash * 131 + (unsigned char)*at) % (STAND_IN_COUNT - 1);
    ldns_rdf *data = ldns_native2rdf_int32(LDNS_RDF_TYPE_A, STAND_IN_FIRST + hash);
    ldns_rr *record = data ? ldns_rr_new_frm_type(LDNS_RR_TYPE_A) : NULL;
    if (!record) {
        ldns_rdf_deep_free(data);
        return;
    }
    struct address address = address_from_v4(ldns_rdf_data(data));
    book_add(question->gateway->book, question->route.name, &address);
    ldns_rr_set_rdf(record, data, 0);
    add_record(question, record);
}

/* Addresses that could not be dialled are left out, or the guest would learn of inner networks. */
static ldns_pkt_rcode add_addresses(struct question *question)
{
    struct gateway *gateway = question->gateway;
    struct error reason = {0};
    struct address address;
    for (size_t i = 0; i < RECORDS_MAX && lookup_address(question->lookup, i, &address); i++) {
        if (judge_address(gateway->rules, &question->route, &address, &reason) < 0)
            continue;
        if (question->looking_for_v6) {
            add_stand_in(question);
            break;
        }
        book_add(gateway->book, question->route.name, &address);
        add_record(question, ldns_rr_clone(lookup_record(question->lookup, i)));
    }
    if (ldns_pkt_ancount(question->reply) > 0 || reason.kind == ERROR_NONE)
        return LDNS_RCODE_NOERROR;
    refusal_record(gateway, &question->route, NULL, reason.message, NULL);
    return LDNS_RCODE_NXDOMAIN;
}

static ldns_pkt_rcode take_lookup(struct question *question)
{
    enum lookup_status status = lookup_status(question->lookup);
    bool wants_address = ldns_rr_get_type(question->asked) == LDNS_RR_TYPE_A;
    if (status == LOOKUP_ANSWERED && wants_address)
        return add_addresses(question);
    for (size_t i = 0; i < RECORDS_MAX && lookup_record(question->lookup, i); i++)
        add_record(question, ldns_rr_clone(lookup_record(question->lookup, i)));
    if (status == LOOKUP_ANSWERED)
        return LDNS_RCODE_NOERROR;

    if (wants_address && judge_is_proxied(question->gateway->rules, &question->route) &&
        judge_is_for_proxy_to_find(question->route.name)) {
        add_stand_in(question);
        return LDNS_RCODE_NOERROR;
    }
    return status == LOOKUP_NO_NAME ? LDNS_RCODE_NXDOMAIN : LDNS_RCODE_SERVFAIL;
}

/* Returns whether the reply is complete. */
static bool advance(struct question *question)
{
    while (question->lookup) {
        enum lookup_status status = lookup_status(question->lookup);
        if (status == LOOKUP_PENDING)
            return false;
        if (status == LOOKUP_ANSWERED && !lookup_record(question->lookup, 0) &&
            !question->looking_for_v6 && ldns_rr_get_type(question->asked) == LDNS_RR_TYPE_A) {
            question->looking_for_v6 = true;
            ldns_pkt_set_rcode(question->reply, start_lookup(question, LDNS_RR_TYPE_AAAA));
        } else {
            ldns_pkt_set_rcode(question->reply, take_lookup(question));
            lookup_drop(&question->lookup);
        }
    }
    return true;
}

static void truncate_reply(ldns_pkt *reply)
{
    ldns_rr *record;
    while ((record = ldns_rr_list_pop_rr(ldns_pkt_answer(reply))))
        ldns_rr_free(record);
    ldns_pkt_set_ancount(reply, 0);
    ldns_pkt_set_tc(reply, true);
}

bool question_reply(struct question *question, size_t limit, struct buffer *out)
{
    if (!advance(question))
        return false;
    for (;;) {
        AUTO(drop_memory) uint8_t *wire = NULL;
        size_t size;
        if (ldns_pkt2wire(&wire, question->reply, &size) != LDNS_STATUS_OK)
            return true;
        if (size <= limit || ldns_pkt_tc(question->reply)) {
            buffer_append(out, wire, size);
            return true;
        }
        truncate_reply(question->reply);
    }
}

void question_free(struct question *question)
{
    if (!question)
        return;
    lookup_drop(&question->lookup);
    ldns_pkt_free(question->reply);
    free(question);
}
