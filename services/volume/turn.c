#include "services/volume/turn.h"

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

static bool is_held(const struct turns *turns, const char *name)
{
    for (const struct turn *turn = turns->held; turn; turn = turn->next)
        if (text_equal(turn->name, name))
            return true;
    return false;
}

int turn_take(struct turns *turns, const char *name, const struct cancel *cancel, struct turn *turn,
              struct error *err)
{
    LOCKED(&turns->mutex);
    while (is_held(turns, name)) {
        if (cancel_check(cancel, err) < 0)
            return -1;
        (void)thread_wait(&turns->ended, &turns->mutex, clock_now_ms() + CANCEL_POLL_MS);
    }
    *turn = (struct turn){.turns = turns, .name = name, .next = turns->held};
    turns->held = turn;
    return 0;
}

void turn_end(struct turn *turn)
{
    struct turns *turns = TAKE(turn->turns);
    if (!turns)
        return;

    LOCKED(&turns->mutex);
    struct turn **link = &turns->held;
    while (*link != turn)
        link = &(*link)->next;
    *link = turn->next;
    pthread_cond_broadcast(&turns->ended);
}
