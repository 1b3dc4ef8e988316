#pragma once

#include <string.h>

#include "berth/v1/common.pb-c.h"
#include "lib/arena/arena.h"

/* Makes a policy from rules with ';' between them. One that starts with '!' denies. */
static inline Berth__V1__Policy *policy_from_text(struct arena *arena, const char *text)
{
    Berth__V1__Policy *policy = arena_message(arena, &berth__v1__policy__descriptor);
    policy->allow = arena_alloc(arena, strlen(text), sizeof(char *));
    policy->deny = arena_alloc(arena, strlen(text), sizeof(char *));
    char *rest = *text ? arena_strdup(arena, text) : NULL;
    for (char *rule; (rule = strsep(&rest, ";"));) {
        if (*rule == '!')
            policy->deny[policy->n_deny++] = rule + 1;
        else
            policy->allow[policy->n_allow++] = rule;
    }
    return policy;
}
