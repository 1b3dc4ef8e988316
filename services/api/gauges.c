#include "services/api/gauges.h"

#include "lib/db/db.h"
#include "lib/metrics/metrics.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"

static struct metric sandboxes =
    METRIC_GAUGE("berth_sandboxes", "Sandboxes in the cluster.", "state");

/* It reads only sandboxes that have a VM or an operation, and so no more than the nodes can hold.
 */
int gauges_measure(void *context, struct error *err)
{
    const struct api *api = context;
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT state, coalesce(count, 0)"
                 " FROM unnest('{creating,running,paused,suspended,failed}'::text[]) state"
                 " LEFT JOIN (SELECT state, count(*) FROM sandboxes"
                 " WHERE state IN ('running', 'paused') GROUP BY 1"
                 " UNION ALL SELECT 'creating', count(*) FROM sandboxes"
                 " WHERE operation_id IS NOT NULL AND state = 'creating'"
                 " UNION ALL SELECT state, sum(change) FROM state_tallies GROUP BY 1)"
                 " s USING (state)",
                 NULL, &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++)
        metric_set(&sandboxes, METRIC_LABELS(db_text(&rows, row, 0)),
                   (double)db_int(&rows, row, 1));
    return 0;
}
