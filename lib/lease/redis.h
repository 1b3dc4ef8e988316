#pragma once

#include <hiredis/hiredis.h>
#include <stddef.h>

#include "lib/error/error.h"

/* A connection to Redis, remade when it is lost. Safe from any thread. Redis only coordinates:
 * callers must cope with it being down, empty or stale. */
struct redis;

/* Connects lazily to BERTH_REDIS_URL: unix:///PATH or redis://[[USER]:PASSWORD@]HOST[:PORT][/DB],
 * or the same with rediss:// for TLS, and then perhaps ?ca=FILE&cert=FILE&key=FILE. */
int redis_open(struct redis **out, struct error *err);

/* Accepts NULL. */
void redis_close(struct redis *redis);

/* Runs the command whose words are `argv`, which ends with NULL. The caller owns `*out`. Every
 * failure, an error reply included, is ERROR_UNAVAILABLE. */
int redis_run(struct redis *redis, const char *const *argv, redisReply **out, struct error *err);

#define REDIS_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Suits AUTO. */
void redis_reply_drop(redisReply **reply);
