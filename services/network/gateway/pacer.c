#include "services/network/gateway/pacer.h"

#include <stdbool.h>
#include <sys/param.h>

void pacer_note_call(struct pacer *pacer, uint64_t id, int64_t now_us)
{
    int64_t windows = (now_us - pacer->window_us) / PACER_WINDOW_US;
    if (windows > 0) {
        pacer->earlier = windows == 1 ? pacer->recent : 0;
        pacer->recent = 0;
        pacer->window_us = now_us;
    }
    pacer->recent++;
    pacer->held++;
    pacer->last_id = id;
    pacer->awaited -= pacer->awaited > 0;
}

void pacer_note_answer(struct pacer *pacer, uint64_t id, int64_t now_us)
{
    pacer->awaited++;
    if (id != pacer->due_id)
        return;
    pacer->due_id = 0;
    pacer->patient_until_us = now_us + MIN(2 * (now_us - pacer->sent_us), PACER_PATIENCE_MAX_US);
}

int64_t pacer_wait_us(struct pacer *pacer, int64_t now_us)
{
    if (pacer->held == 0)
        return 0;
    bool heavy = MAX(pacer->recent, pacer->earlier) >= PACER_HEAVY_CALLS;
    if (heavy && pacer->held < PACER_HELD_MAX) {
        /* The service takes one batch at a time, so waiting for that costs nothing. */
        int64_t until_us = pacer->due_id    ? pacer->sent_us + PACER_WINDOW_US
                           : pacer->awaited ? pacer->patient_until_us
                                            : now_us;
        if (until_us > now_us)
            return until_us - now_us;
    }
    pacer->held = pacer->awaited = 0;
    pacer->due_id = pacer->last_id;
    pacer->sent_us = now_us;
    return 0;
}
