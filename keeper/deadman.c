#include "keeper/deadman.h"

#include <signal.h>

#include "lib/keeper/keeper.h"
#include "lib/keeper/lease.h"
#include "lib/log/log.h"
#include "lib/sys/clock.h"

#define CHECK_MS 250
#define CHECK_WITHOUT_LEASE_MS 2000

void deadman_check(struct deadman *deadman, const struct children *children)
{
    int64_t now = clock_now_ms();
    if (now < deadman->due_ms)
        return;
    struct node_lease lease;
    bool leased = node_lease_read(&lease);
    bool ended = leased && clock_since_boot_ms() >= lease.stop_at_ms;
    deadman->due_ms = now + (leased ? CHECK_MS : CHECK_WITHOUT_LEASE_MS);
    if (!ended && !deadman->tripped)
        return;

    if (!deadman->tripped)
        log_warn("the node's lease has ended, so its VMMs are stopped until it is renewed");
    deadman->tripped = ended;
    for (const struct child *child = children_first(children); child; child = child->next) {
        if (child->status.role == KEEPER_ROLE_VMM && !child->status.exited &&
            node_lease_covers(child->name))
            (void)kill((pid_t)child->status.pid, ended ? SIGSTOP : SIGCONT);
    }
}
