#include "lib/lease/lease.h"

#include <inttypes.h>

#include "lib/lease/redis.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define KEY_FORMAT "berth:lease:%s"
#define KEY_SIZE 160

int lease_acquire(struct redis *redis, const char *name, const char *holder, int64_t duration_ms,
                  struct error *err)
{
    static const char script[] = "local holder = redis.call('GET', KEYS[1])\n"
                                 "if holder and holder ~= ARGV[1] then return 0 end\n"
                                 "redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])\n"
                                 "return 1";
    char key[KEY_SIZE], duration[24];
    text_format(key, sizeof(key), KEY_FORMAT, name);
    text_format(duration, sizeof(duration), "%" PRId64, duration_ms);

    AUTO(redis_reply_drop) redisReply *reply = NULL;
    if (redis_run(redis, REDIS_ARGS("EVAL", script, "1", key, holder, duration), &reply, err) < 0)
        return -1;
    return reply->integer == 1;
}

void lease_release(struct redis *redis, const char *name, const char *holder)
{
    static const char script[] =
        "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";
    char key[KEY_SIZE];
    text_format(key, sizeof(key), KEY_FORMAT, name);
    struct error ignored;
    (void)redis_run(redis, REDIS_ARGS("EVAL", script, "1", key, holder), NULL, &ignored);
}
