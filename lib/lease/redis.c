#include "lib/lease/redis.h"

#include <curl/curl.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/lease/redis_tls.h"
#include "lib/metrics/metrics.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define DEFAULT_PORT "6379"
/* Callers wait in line, so one that is down or stuck is left alone for a moment. */
#define RETRY_AFTER_MS 250

static const struct timeval timeout = {.tv_sec = 2};

static struct metric failures =
    METRIC_COUNTER("berth_redis_failures_total", "Commands that Redis did not answer, or refused.");

struct redis {
    /* From libcurl's URL parser; each but `host` may be NULL. */
    char *host;
    char *port;
    char *user;
    char *password;
    char *path;
    char *query;
    const char *socket_path;
    SSL_CTX *tls;

    pthread_mutex_t mutex;
    redisContext *connection;
    SSL *session;
    int64_t retry_at_ms;
    struct error last_failure;
};

static int read_url(struct redis *redis, const char *url, struct error *err)
{
    redis->socket_path = text_after(url, "unix://");
    if (redis->socket_path)
        return 0;

    CURLU *parsed = curl_url();
    bool secure = text_after(url, "rediss://");
    if (parsed && (secure || text_after(url, "redis://")) &&
        curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK) {
        curl_url_get(parsed, CURLUPART_HOST, &redis->host, 0);
        curl_url_get(parsed, CURLUPART_PORT, &redis->port, 0);
        curl_url_get(parsed, CURLUPART_USER, &redis->user, CURLU_URLDECODE);
        curl_url_get(parsed, CURLUPART_PASSWORD, &redis->password, CURLU_URLDECODE);
        curl_url_get(parsed, CURLUPART_PATH, &redis->path, 0);
        curl_url_get(parsed, CURLUPART_QUERY, &redis->query, 0);
    }
    curl_url_cleanup(parsed);
    if (!redis->host || (redis->path && redis->path[1 + strspn(redis->path + 1, "0123456789")]))
        return error_set(err, ERROR_INVALID,
                         "BERTH_REDIS_URL must be unix:///PATH or "
                         "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB]");
    if (redis->host[0] == '[') { /* an IPv6 address */
        size_t length = strlen(redis->host) - 2;
        memmove(redis->host, redis->host + 1, length);
        redis->host[length] = '\0';
    }
    if (!secure && redis->query && strstr(redis->query, "ca="))
        return error_set(err, ERROR_INVALID, "BERTH_REDIS_URL has a ca, so must start with rediss");
    if (secure && redis_tls_configure(redis->query, &redis->tls, err) < 0)
        return error_wrap(err, "BERTH_REDIS_URL");
    return 0;
}

int redis_open(struct redis **out, struct error *err)
{
    struct redis *redis = calloc(1, sizeof(*redis));
    if (!redis)
        return error_no_memory(err);
    pthread_mutex_init(&redis->mutex, NULL);
    if (read_url(redis, config_text("BERTH_REDIS_URL", ""), err) < 0) {
        redis_close(redis);
        return -1;
    }
    *out = redis;
    return 0;
}

static void disconnect(struct redis *redis)
{
    SSL_free(TAKE(redis->session));
    redisFree(TAKE(redis->connection));
}

void redis_close(struct redis *redis)
{
    if (!redis)
        return;
    disconnect(redis);
    SSL_CTX_free(redis->tls);
    curl_free(redis->query);
    curl_free(redis->host);
    curl_free(redis->port);
    curl_free(redis->user);
    curl_free(redis->password);
    curl_free(redis->path);
    free(redis);
}

void redis_reply_drop(redisReply **reply)
{
    if (*reply)
        freeReplyObject(*reply);
    *reply = NULL;
}

static int exchange(const struct redis *redis, const char *const *argv, redisReply **out,
                    struct error *err)
{
    redisContext *connection = redis->connection;
    int count = 0;
    while (argv[count])
        count++;
    AUTO(redis_reply_drop)
    redisReply *reply =
        redis->tls ? redis_tls_command(redis->session, connection, count, (const char **)argv)
                   : redisCommandArgv(connection, count, (const char **)argv, NULL);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        return error_set(err, ERROR_UNAVAILABLE, "Redis %s: %s", argv[0],
                         reply ? reply->str : connection->errstr);
    if (out)
        *out = TAKE(reply);
    return 0;
}

static int log_in(struct redis *redis, struct error *err)
{
    if (redis->tls &&
        redis_tls_connect(redis->tls, redis->connection, redis->host, &redis->session, err) < 0)
        return -1;
    if (redis->password) {
        const char *user = redis->user && *redis->user ? redis->user : "default";
        if (exchange(redis, REDIS_ARGS("AUTH", user, redis->password), NULL, err) < 0)
            return -1;
    }
    if (redis->path && strlen(redis->path) > 1)
        return exchange(redis, REDIS_ARGS("SELECT", redis->path + 1), NULL, err);
    return 0;
}

static int reconnect(struct redis *redis, struct error *err)
{
    disconnect(redis);
    if (clock_now_ms() < redis->retry_at_ms)
        return error_set(err, ERROR_UNAVAILABLE, "%s", redis->last_failure.message);

    int port = (int)strtol(redis->port ? redis->port : DEFAULT_PORT, NULL, 10);
    redis->connection = redis->socket_path
                            ? redisConnectUnixWithTimeout(redis->socket_path, timeout)
                            : redisConnectWithTimeout(redis->host, port, timeout);
    if (!redis->connection)
        return error_no_memory(err);
    if (redis->connection->err || redisSetTimeout(redis->connection, timeout) != REDIS_OK)
        error_set(err, ERROR_UNAVAILABLE, "Redis cannot be reached: %s", redis->connection->errstr);
    else if (log_in(redis, err) == 0)
        return 0;
    disconnect(redis);
    redis->retry_at_ms = clock_now_ms() + RETRY_AFTER_MS;
    redis->last_failure = *err;
    return -1;
}

static int run(struct redis *redis, const char *const *argv, redisReply **out, struct error *err)
{
    LOCKED(&redis->mutex);
    if ((!redis->connection || redis->connection->err) && reconnect(redis, err) < 0)
        return -1;
    int result = exchange(redis, argv, out, err);
    if (redis->connection->err) {
        redis->retry_at_ms = clock_now_ms() + RETRY_AFTER_MS;
        redis->last_failure = *err;
    }
    return result;
}

int redis_run(struct redis *redis, const char *const *argv, redisReply **out, struct error *err)
{
    if (run(redis, argv, out, err) == 0)
        return 0;
    metric_add(&failures, NULL, 1);
    return -1;
}
