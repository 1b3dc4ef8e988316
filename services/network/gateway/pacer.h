#pragma once

#include <stddef.h>
#include <stdint.h>

/* Says when calls for secrets go to the network service, where those that come together share one
 * commit. Left alone, busy connections fall into two groups, each asking while the other's commit
 * is under way. So in heavy traffic calls are held until as many have come as were just answered,
 * which halves the commits. In light traffic none is held. Times are in microseconds; zero is a new
 * pacer. */
struct pacer {
    size_t held;
    size_t awaited;   /* answers that no new call has followed yet */
    uint64_t last_id; /* of the calls that are held */
    uint64_t due_id;  /* of the last that was sent, until it is answered */
    int64_t sent_us, patient_until_us;

    int64_t window_us; /* when `recent` began to be counted */
    size_t recent, earlier;
};

/* Traffic is heavy with this many calls in a window. */
#define PACER_HEAVY_CALLS 100
#define PACER_WINDOW_US INT64_C(100000)
/* So many go at once in any case, as their share of a commit is small already. */
#define PACER_HELD_MAX 64
/* After an answer, calls wait twice as long as it took, or this. */
#define PACER_PATIENCE_MAX_US 5000

void pacer_note_call(struct pacer *pacer, uint64_t id, int64_t now_us);
void pacer_note_answer(struct pacer *pacer, uint64_t id, int64_t now_us);

/* How long what is held should wait before this is asked again. After a zero it counts as sent. */
int64_t pacer_wait_us(struct pacer *pacer, int64_t now_us);
