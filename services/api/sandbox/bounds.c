#include "services/api/sandbox/bounds.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "lib/text/quantity.h"

#define CPUS_MAX 32
#define MEMORY_MIN (128 * MIB)
#define MEMORY_MAX (64 * GIB)
#define DISK_MAX TIB
#define TIMER_MAX_SECONDS (3650 * UINT64_C(86400))
#define RETENTION_MAX_SECONDS (36525 * UINT64_C(86400))
#define ANNOTATION_MAX (256 * KIB)
#define CHECKPOINT_MIN_SECONDS 60
#define CHECKPOINT_MAX_SECONDS 21600
#define KEEP_MAX 100
#define ENV_MAX_COUNT 256
#define ENV_MAX_BYTES (128 * KIB)
#define LABELS_MAX 64
#define LABEL_KEY_MAX 128
#define LABEL_VALUE_MAX 1024

static int check_size(const char *field, uint64_t bytes, uint64_t least, uint64_t most,
                      struct error *err)
{
    char given[QUANTITY_TEXT_SIZE], from[QUANTITY_TEXT_SIZE], to[QUANTITY_TEXT_SIZE];
    if (bytes >= least && bytes <= most && bytes % MIB == 0)
        return 0;
    return error_set(err, ERROR_INVALID, "%s must be from %s to %s, in whole MiB, not %s", field,
                     quantity_format_bytes(least, from), quantity_format_bytes(most, to),
                     quantity_format_bytes(bytes, given));
}

static int check_shape(const Berth__V1__CreateSandboxRequest *request, struct error *err)
{
    if (request->cpus_choice_case && (request->cpus < 1 || request->cpus > CPUS_MAX))
        return error_set(err, ERROR_INVALID, "cpus must be from 1 to %d, not %u", CPUS_MAX,
                         request->cpus);
    if (request->memory_choice_case &&
        check_size("memory", request->memory_bytes, MEMORY_MIN, MEMORY_MAX, err) < 0)
        return -1;
    if (request->disk_choice_case)
        return check_size("disk", request->disk_bytes, MIB, DISK_MAX, err);
    return 0;
}

static int check_env(const Berth__V1__CreateSandboxRequest *request, struct error *err)
{
    if (request->n_env > ENV_MAX_COUNT)
        return error_set(err, ERROR_INVALID, "env has more than %d variables", ENV_MAX_COUNT);
    size_t total = 0;
    for (size_t i = 0; i < request->n_env; i++) {
        const char *name = request->env[i]->key;
        if (!*name || strchr(name, '='))
            return error_set(err, ERROR_INVALID,
                             "env: \"%.64s\" is no name for a variable: it is empty or has a '='",
                             name);
        total += strlen(name) + strlen(request->env[i]->value);
    }
    if (total > ENV_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "env is larger than 128 KiB");
    return 0;
}

static bool is_label_text(const char *text, size_t most)
{
    for (const char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at))
            return false;
    }
    return strlen(text) <= most;
}

static int check_labels(const Berth__V1__CreateSandboxRequest *request, struct error *err)
{
    if (request->n_labels > LABELS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d labels", LABELS_MAX);
    for (size_t i = 0; i < request->n_labels; i++) {
        const char *key = request->labels[i]->key;
        if (!*key || strchr(key, '=') || !is_label_text(key, LABEL_KEY_MAX))
            return error_set(err, ERROR_INVALID,
                             "labels: a key is 1 to %d bytes, with no '=' or control character",
                             LABEL_KEY_MAX);
        if (!is_label_text(request->labels[i]->value, LABEL_VALUE_MAX))
            return error_set(err, ERROR_INVALID,
                             "labels: the value of \"%s\" is over %d bytes, or has a control "
                             "character",
                             key, LABEL_VALUE_MAX);
    }
    return 0;
}

int bounds_check_timers(uint64_t idle_seconds, uint64_t lifetime_seconds,
                        uint64_t checkpoint_seconds, uint32_t keep_checkpoints, struct error *err)
{
    if (idle_seconds > TIMER_MAX_SECONDS || lifetime_seconds > TIMER_MAX_SECONDS)
        return error_set(err, ERROR_INVALID, "%s is at most 3,650 days; 0 means never",
                         idle_seconds > TIMER_MAX_SECONDS ? "idle_seconds" : "lifetime_seconds");
    if (checkpoint_seconds && (checkpoint_seconds < CHECKPOINT_MIN_SECONDS ||
                               checkpoint_seconds > CHECKPOINT_MAX_SECONDS))
        return error_set(err, ERROR_INVALID,
                         "checkpoint_seconds must be from 1 minute to 6 hours; 0 means never");
    if (keep_checkpoints > KEEP_MAX)
        return error_set(err, ERROR_INVALID, "keep_checkpoints is at most %d", KEEP_MAX);
    return 0;
}

int bounds_check_kept(uint64_t retention_seconds, const char *annotation, struct error *err)
{
    if (retention_seconds > RETENTION_MAX_SECONDS)
        return error_set(err, ERROR_INVALID,
                         "retention_seconds is at most 100 years; 0 means never");
    if (strlen(annotation) > ANNOTATION_MAX)
        return error_set(err, ERROR_INVALID, "annotation is larger than 256 KiB");
    return 0;
}

static int check_runs(const Berth__V1__CreateSandboxRequest *request, struct error *err)
{
    if (request->awake_seconds > TIMER_MAX_SECONDS)
        return error_set(err, ERROR_INVALID, "awake_seconds is at most 3,650 days");
    if (!request->awake_seconds && (request->suspend_at_expiry || request->retention_seconds))
        return error_set(err, ERROR_INVALID,
                         "suspend_at_expiry and retention_seconds need awake_seconds");
    return bounds_check_kept(request->retention_seconds, request->annotation, err);
}

int bounds_check_create(const Berth__V1__CreateSandboxRequest *request, struct error *err)
{
    if (request->boot && !*request->checkpoint_id)
        return error_set(err, ERROR_INVALID, "boot needs a checkpoint to boot from");
    if (!is_label_text(request->user, LABEL_KEY_MAX))
        return error_set(err, ERROR_INVALID, "user is over %d bytes, or has a control character",
                         LABEL_KEY_MAX);
    if (check_shape(request, err) < 0 || check_env(request, err) < 0 ||
        check_labels(request, err) < 0 || check_runs(request, err) < 0)
        return -1;
    return bounds_check_timers(request->idle_seconds, request->lifetime_seconds,
                               request->checkpoint_seconds, request->keep_checkpoints, err);
}
