#include "services/api/node/roster.h"

#include "lib/lease/redis.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"

#define KEY_FORMAT "berth:pool:%s"
#define KEY_SIZE (sizeof(KEY_FORMAT) + ID_SIZE)

int roster_pop(const struct api *api, const char *base_id, char out_id[ID_SIZE])
{
    char key[KEY_SIZE];
    text_format(key, sizeof(key), KEY_FORMAT, base_id);
    AUTO(redis_reply_drop) redisReply *reply = NULL;
    struct error ignored;
    return redis_run(api->redis, REDIS_ARGS("LPOP", key), &reply, &ignored) == 0 &&
           reply->type == REDIS_REPLY_STRING && text_format(out_id, ID_SIZE, "%s", reply->str);
}

void roster_put_back(const struct api *api, const char *base_id, const char *id)
{
    char key[KEY_SIZE];
    text_format(key, sizeof(key), KEY_FORMAT, base_id);
    struct error ignored;
    (void)redis_run(api->redis, REDIS_ARGS("LPUSH", key, id), NULL, &ignored);
}

int roster_publish(const struct api *api, const char *base_id, const char *ids, struct error *err)
{
    /* A list that nobody publishes any more lapses. */
    static const char script[] =
        "redis.call('DEL', KEYS[1])\n"
        "for id in string.gmatch(ARGV[1], '%S+') do redis.call('RPUSH', KEYS[1], id) end\n"
        "redis.call('EXPIRE', KEYS[1], 600)";
    char key[KEY_SIZE];
    text_format(key, sizeof(key), KEY_FORMAT, base_id);
    return redis_run(api->redis, REDIS_ARGS("EVAL", script, "1", key, ids), NULL, err);
}
