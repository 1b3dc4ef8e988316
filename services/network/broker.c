#include "services/network/broker.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "lib/log/log.h"
#include "lib/policy/name.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"
#include "services/network/injector.h"
#include "services/network/wire.h"

#define GATEWAY_TIMEOUT_MS 15000
/* A handshake can wait for a vault that is restarting; a request is better told 503 at once. */
#define CERTIFICATE_WAIT_MS 3000
#define BATCH_MAX 256

/* The calls that arrived together. Each kind costs the vault one commit for all. */
struct batch {
    const struct broker *broker;
    struct injector *injector;
    struct arena arena;
    Berth__V1__GatewayCall *calls[BATCH_MAX];
    size_t count;
    struct buffer answers;
};

static void batch_free(struct batch *batch)
{
    if (batch->answers.data)
        explicit_bzero(batch->answers.data, batch->answers.size);
    buffer_free(&batch->answers);
    arena_wipe(&batch->arena);
}

/* With neither result, it says that the call failed. */
static void answer(struct batch *batch, uint64_t id, Berth__V1__IssuedCertificate *certificate,
                   Berth__V1__Verdict *verdict)
{
    Berth__V1__GatewayAnswer message = BERTH__V1__GATEWAY_ANSWER__INIT;
    message.id = id;
    message.certificate = certificate;
    message.verdict = verdict;
    wire_append(&batch->answers, &message.base);
}

static void log_failure(const struct batch *batch, const char *method, const struct error *err)
{
    log_warn("sandbox %s: %s: %s", batch->broker->record->request->sandbox_id, method,
             err->message);
}

static int ask_vault(struct batch *batch, const char *method, const ProtobufCMessage *request,
                     int64_t wait_ms, void *out_reply, struct error *err)
{
    const struct rpc_options options = {.timeout_ms = VAULT_TIMEOUT_MS, .connect_wait_ms = wait_ms};
    if (rpc_unary(batch->broker->egress->credential, method, request, &options, &batch->arena,
                  out_reply, err) == 0)
        return 0;
    log_failure(batch, method, err);
    return -1;
}

static bool is_normal_name(const char *text)
{
    char name[NAME_SIZE];
    return name_normalise(text, strlen(text), name) && text_equal(name, text);
}

static bool may_certify(const struct broker *broker, const char *name)
{
    const struct policy_query query = {.by_name = true, .name = name};
    return is_normal_name(name) && policy_judge(broker->policy, &query).access != POLICY_DENIED;
}

static void answer_certificates(struct batch *batch)
{
    const struct broker *broker = batch->broker;
    struct error err = {0};
    for (size_t i = 0; i < batch->count; i++) {
        const Berth__V1__GatewayCall *call = batch->calls[i];
        if (call->kind_case != BERTH__V1__GATEWAY_CALL__KIND_CERTIFICATE)
            continue;
        bool vault_is_down = err.kind == ERROR_UNAVAILABLE || err.kind == ERROR_DEADLINE;
        Berth__V1__IssuedCertificate *issued = NULL;
        call->certificate->project_id = broker->record->request->project_id;
        if (!vault_is_down && may_certify(broker, call->certificate->name))
            (void)ask_vault(batch, "IssueCertificate", &call->certificate->base,
                            CERTIFICATE_WAIT_MS, &issued, &err);
        answer(batch, call->id, issued, NULL);
    }
}

static bool may_inject(const struct broker *broker, const Berth__V1__Attempt *attempt)
{
    if (!is_normal_name(attempt->host) || attempt->port == 0 || attempt->port > UINT16_MAX)
        return false;
    struct path path;
    path_read(attempt->path, &path);
    const struct policy_query query = {
        .by_name = true,
        .name = attempt->host,
        .port = (uint16_t)attempt->port,
        .method = attempt->method,
        .path = &path,
        .tls = true,
    };
    return policy_judge(broker->policy, &query).access == POLICY_ALLOWED;
}

static void answer_injections(struct batch *batch)
{
    const struct broker *broker = batch->broker;
    Berth__V1__Attempt *attempts[BATCH_MAX];
    uint64_t ids[BATCH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const Berth__V1__GatewayCall *call = batch->calls[i];
        if (call->kind_case != BERTH__V1__GATEWAY_CALL__KIND_INJECTION)
            continue;
        ids[count] = call->id;
        if (may_inject(broker, call->injection))
            attempts[count++] = call->injection;
        else
            answer(batch, call->id, NULL, NULL);
    }
    if (count == 0)
        return;

    Berth__V1__Verdict **verdicts = NULL;
    struct error err;
    if (injector_ask(batch->injector, attempts, count, &verdicts, &err) < 0)
        log_failure(batch, "Inject", &err);
    for (size_t i = 0; i < count; i++)
        answer(batch, ids[i], NULL, verdicts ? verdicts[i] : NULL);
}

static void record_refusals(struct batch *batch)
{
    Berth__V1__Refusal *refusals[BATCH_MAX];
    uint64_t ids[BATCH_MAX] = {0};
    Berth__V1__Owner owner = egress_owner(batch->broker->record->request);
    Berth__V1__RecordRefusalsRequest request = BERTH__V1__RECORD_REFUSALS_REQUEST__INIT;
    request.sandbox = &owner;
    request.refusals = refusals;
    for (size_t i = 0; i < batch->count; i++) {
        const Berth__V1__GatewayCall *call = batch->calls[i];
        if (call->kind_case != BERTH__V1__GATEWAY_CALL__KIND_REFUSAL)
            continue;
        ids[request.n_refusals] = call->id;
        refusals[request.n_refusals++] = call->refusal;
        request.omitted += call->omitted;
    }

    /* With no answer the gateway sends them again, which is no use if the vault will not have them.
     */
    struct error err;
    Berth__V1__Empty *reply;
    if (request.n_refusals == 0 ||
        (ask_vault(batch, "RecordRefusals", &request.base, 0, &reply, &err) < 0 &&
         err.kind != ERROR_INVALID))
        return;
    for (size_t i = 0; i < request.n_refusals; i++)
        answer(batch, ids[i], NULL, NULL);
}

static int send_buffer(const struct broker *broker, const struct buffer *buffer, struct error *err)
{
    if (buffer_check(buffer, err) < 0)
        return -1;
    return io_write_all(broker->fd, buffer->data, buffer->size, clock_now_ms() + GATEWAY_TIMEOUT_MS,
                        err);
}

/* Returns how many calls it took from `in`. */
static ssize_t serve_batch(const struct broker *broker, struct injector *injector,
                           struct buffer *in, struct error *err)
{
    AUTO(batch_free) struct batch batch = {.broker = broker, .injector = injector};
    size_t used = 0;
    while (batch.count < BATCH_MAX) {
        ssize_t size = wire_parse(in->data + used, in->size - used, WIRE_CALL_MAX,
                                  &berth__v1__gateway_call__descriptor, &batch.arena,
                                  &batch.calls[batch.count], err);
        if (size < 0)
            return -1;
        if (size == 0)
            break;
        used += (size_t)size;
        batch.count++;
    }
    buffer_consume(in, used);
    answer_injections(&batch);
    answer_certificates(&batch);
    record_refusals(&batch);
    return send_buffer(broker, &batch.answers, err) < 0 ? -1 : (ssize_t)batch.count;
}

static int receive(const struct broker *broker, struct buffer *in, struct error *err)
{
    char piece[WIRE_CALL_MAX];
    ssize_t size = read(broker->fd, piece, sizeof(piece));
    if (size <= 0)
        return error_set(err, ERROR_UNAVAILABLE, "its connection closed");
    buffer_append(in, piece, (size_t)size);
    return buffer_check(in, err);
}

int broker_serve(const struct broker *broker, int wake_fd, struct error *err)
{
    AUTO(buffer_free) struct buffer in = {0};
    Berth__V1__Owner owner = egress_owner(broker->record->request);
    AUTO(injector_close)
    struct injector injector = {.stub = broker->egress->injection,
                                .subject = BERTH__V1__INJECT_REQUEST__INIT};
    injector.subject.sandbox = &owner;
    const Berth__V1__Policy *policy = broker->record->request->policy;
    injector.subject.secrets = policy ? policy->secrets : NULL;
    injector.subject.n_secrets = policy ? policy->n_secrets : 0;

    for (ssize_t served = 0;;) {
        struct pollfd polled[] = {{wake_fd, POLLIN, 0}, {broker->fd, POLLIN, 0}};
        int timeout = clock_poll_timeout(injector_expire(&injector));
        bool backlog = served == BATCH_MAX;
        if (TEMP_FAILURE_RETRY(poll(polled, COUNT_OF(polled), backlog ? 0 : timeout)) < 0)
            return error_errno(err, errno, "wait for a call");
        if (polled[0].revents)
            return 0;
        if (!backlog && polled[1].revents && receive(broker, &in, err) < 0)
            return -1;
        served = serve_batch(broker, &injector, &in, err);
        if (served < 0)
            return -1;
    }
}

int broker_configure(const struct broker *broker, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer message = {0};
    Berth__V1__GatewayConfig config;
    if (egress_make_config(broker->egress, broker->record, &arena, &config, err) < 0)
        return -1;
    wire_append(&message, &config.base);
    if (send_buffer(broker, &message, err) < 0)
        return error_wrap(err, "send its policy");

    /* The acknowledgement is an empty call: a length of zero. */
    uint32_t length = 1;
    ssize_t size =
        io_read_full(broker->fd, &length, sizeof(length), clock_now_ms() + GATEWAY_TIMEOUT_MS, err);
    if (size != sizeof(length) || length != 0)
        return error_set(err, ERROR_UNAVAILABLE, "it did not take its policy");
    return 0;
}
