#include "services/network/injector.h"

#include "lib/sys/clock.h"

#define STREAM_MS 1000

void injector_close(struct injector *injector)
{
    rpc_dialogue_end(&injector->stream);
}

int64_t injector_expire(struct injector *injector)
{
    if (clock_now_ms() >= injector->ends_ms)
        injector_close(injector);
    return injector->stream ? injector->ends_ms : CLOCK_NEVER;
}

static int exchange(struct injector *injector, Berth__V1__Attempt **attempts, size_t count,
                    Berth__V1__Verdict ***out, struct error *err)
{
    Berth__V1__InjectRequest request = BERTH__V1__INJECT_REQUEST__INIT;
    if (!injector->stream) {
        if (rpc_dialogue_open(injector->stub, "InjectStream", STREAM_MS + VAULT_TIMEOUT_MS,
                              &injector->stream, err) < 0)
            return -1;
        injector->ends_ms = clock_now_ms() + STREAM_MS;
        request = injector->subject;
    }
    request.requests = attempts;
    request.n_requests = count;

    Berth__V1__InjectResponse *reply;
    int result = rpc_dialogue_ask(injector->stream, &request.base, &reply, err);
    if (result == 0 && reply->n_verdicts == count) {
        *out = reply->verdicts;
        return 0;
    }
    injector_close(injector);
    return result < 0 ? -1 : error_set(err, ERROR_INTERNAL, "the vault left out verdicts");
}

int injector_ask(struct injector *injector, Berth__V1__Attempt **attempts, size_t count,
                 Berth__V1__Verdict ***out, struct error *err)
{
    bool reused = injector->stream;
    if (exchange(injector, attempts, count, out, err) == 0)
        return 0;
    /* The replica that had the stream may have stopped, and another may be there. */
    return reused && err->kind == ERROR_UNAVAILABLE ? exchange(injector, attempts, count, out, err)
                                                    : -1;
}
