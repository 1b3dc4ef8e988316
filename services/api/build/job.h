#pragma once

#include "berth/v1/template.pb-c.h"
#include "services/api/journal/operation.h"

/* A build in progress, as the thread that drives it has it. */
struct job {
    struct operation *operation;
    const Berth__V1__BuildPlan *plan;
    Berth__V1__Template *version; /* what it is making, filled in as it goes */
    int64_t deadline_ms;
    size_t logged_bytes;
};

/* Adds to its log, up to a limit. A failure to do so is no reason to fail the build. */
void job_log(struct job *job, const void *data, size_t size);

/* Adds a line of Berth's own. */
void job_say(struct job *job, const char *line);

/* Fails if it has been asked to stop, or is out of time. */
int job_check(const struct job *job, struct error *err);
