"""The default warm pool, as PostgreSQL and Redis have it."""

from support import wait_until
from support.leaks import column


def pooled(stack):
    return column(
        stack,
        """SELECT id FROM berth_api.machines JOIN berth_api.pools ON base_id = source_id
           WHERE state = 'pooled' AND is_default""",
    )


def nominated(stack):
    (base,) = column(stack, "SELECT base_id FROM berth_api.pools WHERE is_default")
    return set(stack.redis("LRANGE", f"berth:pool:{base}", "0", "-1")) - {""}


def full_pool(stack):
    wait_until(lambda: len(pooled(stack)) == 2 and nominated(stack) == pooled(stack), "a full pool")
    return pooled(stack)
