#include "services/api/sandbox/activity.h"

#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

/* All the calls of one project on one sandbox id. The project is part of the key, since a call
 * enters before it is known to be the owner's. */
struct visit {
    struct activity *activity;
    char project_id[ID_SIZE];
    char sandbox_id[ID_SIZE];
    int calls;
    bool flushed; /* since its last call ended */
    struct visit *next;
};

struct activity {
    pthread_mutex_t mutex;
    struct visit *visits;
};

int activity_new(struct activity **out, struct error *err)
{
    struct activity *activity = calloc(1, sizeof(*activity));
    if (!activity)
        return error_no_memory(err);
    pthread_mutex_init(&activity->mutex, NULL);
    *out = activity;
    return 0;
}

void activity_free(struct activity *activity)
{
    while (activity && activity->visits) {
        struct visit *visit = activity->visits;
        activity->visits = visit->next;
        free(visit);
    }
    free(activity);
}

static struct visit *find(struct activity *activity, const char *project_id, const char *sandbox_id)
{
    struct visit *visit = activity->visits;
    while (visit && !(text_equal(visit->sandbox_id, sandbox_id) &&
                      text_equal(visit->project_id, project_id)))
        visit = visit->next;
    return visit;
}

int activity_enter(struct activity *activity, const char *project_id, const char *sandbox_id,
                   struct visit **out, struct error *err)
{
    LOCKED(&activity->mutex);
    struct visit *visit = find(activity, project_id, sandbox_id);
    if (!visit) {
        visit = malloc(sizeof(*visit));
        if (!visit)
            return error_no_memory(err);
        *visit = (struct visit){.activity = activity, .next = activity->visits};
        TEXT_COPY(visit->project_id, project_id);
        TEXT_COPY(visit->sandbox_id, sandbox_id);
        activity->visits = visit;
    }
    visit->calls++;
    visit->flushed = false;
    *out = visit;
    return 0;
}

void activity_leave(struct visit **visit)
{
    if (!*visit)
        return;
    LOCKED(&(*visit)->activity->mutex);
    (*visit)->calls--;
    *visit = NULL;
}

bool activity_is_recent(struct activity *activity, const char *project_id, const char *sandbox_id)
{
    LOCKED(&activity->mutex);
    return find(activity, project_id, sandbox_id) != NULL;
}

static void gather(struct activity *activity, struct buffer *projects, struct buffer *sandboxes)
{
    LOCKED(&activity->mutex);
    for (struct visit *visit = activity->visits; visit; visit = visit->next) {
        buffer_printf(projects, "%s ", visit->project_id);
        buffer_printf(sandboxes, "%s ", visit->sandbox_id);
        visit->flushed = visit->calls == 0;
    }
}

static void forget_flushed(struct activity *activity)
{
    LOCKED(&activity->mutex);
    for (struct visit **link = &activity->visits; *link;) {
        struct visit *visit = *link;
        if (visit->flushed) {
            *link = visit->next;
            free(visit);
        } else {
            link = &visit->next;
        }
    }
}

int activity_flush(struct activity *activity, struct db *db, struct error *err)
{
    AUTO(buffer_free) struct buffer projects = {0};
    AUTO(buffer_free) struct buffer sandboxes = {0};
    gather(activity, &projects, &sandboxes);
    if (buffer_check(&projects, err) < 0 || buffer_check(&sandboxes, err) < 0)
        return -1;
    if (sandboxes.size > 0 &&
        db_execute(db,
                   "UPDATE sandboxes SET active_at = now() WHERE (project_id, id) IN (SELECT * FROM"
                   " unnest(string_to_array($1, ' '), string_to_array($2, ' ')))"
                   " AND state IN ('running', 'paused')",
                   DB_ARGS(DB_TEXT(projects.data), DB_TEXT(sandboxes.data)), err) < 0)
        return -1;
    forget_flushed(activity);
    return 0;
}
