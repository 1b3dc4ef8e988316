#include <libs3.h>
#include <libxml/parser.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/crypto/crypto.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/volume/store/driver.h"

/* S3 with version 2 signatures, through libs3. Only this file uses that library, which is GPL-3. */

/* For a socket that select() cannot watch, and while a name is looked up. */
#define BLIND_WAIT_MS 2

struct exchange {
    struct store_request *request;
    uint64_t moved_bytes;
    bool answered; /* with success */
    uint64_t content_length;
    bool finished;
    bool failed; /* `err` is filled */
    struct error *err;
};

/* Hands libs3 a request, for `driver` to carry out. */
typedef int (*opening)(const S3BucketContext *bucket, S3RequestContext *driver,
                       struct exchange *exchange, struct error *err);

static enum error_kind kind_of(S3Status status, const char *message)
{
    if (status == S3StatusErrorNoSuchKey)
        return ERROR_NOT_FOUND;
    if (status == S3StatusErrorNoSuchBucket)
        return ERROR_PRECONDITION;
    /* libs3 passes on neither the HTTP status nor a code that it does not know, so only the words
     * tell that a store is full. */
    if (strcasestr(message, "quota") || strcasestr(message, "minimum free"))
        return ERROR_EXHAUSTED;
    if (S3_status_is_retryable(status) || status == S3StatusErrorSlowDown ||
        status == S3StatusErrorBadDigest || status == S3StatusInternalError ||
        status == S3StatusErrorUnknown || status == S3StatusHttpErrorUnknown)
        return ERROR_UNAVAILABLE;
    return ERROR_DENIED;
}

static S3Status on_headers(const S3ResponseProperties *properties, void *context)
{
    struct exchange *exchange = context;
    exchange->answered = true;
    exchange->content_length = properties->contentLength;
    return S3StatusOK;
}

static void on_end(S3Status status, const S3ErrorDetails *details, void *context)
{
    struct exchange *exchange = context;
    exchange->finished = true;
    if (status == S3StatusOK || exchange->failed)
        return;
    const char *message = details && details->message ? details->message : "";
    error_record(exchange->err, kind_of(status, message), "%s%s%.256s", S3_get_status_name(status),
                 *message ? ": " : "", message);
    exchange->failed = true;
}

static int on_room(int room, char *out, void *context)
{
    struct exchange *exchange = context;
    const struct store_request *request = exchange->request;
    size_t size = MIN((size_t)room, request->size - exchange->moved_bytes);
    memcpy(out, (const char *)request->data + exchange->moved_bytes, size);
    exchange->moved_bytes += size;
    return (int)size;
}

static S3Status on_data(int size, const char *data, void *context)
{
    struct exchange *exchange = context;
    exchange->moved_bytes += (uint64_t)size;
    if (store_request_receive(exchange->request, data, (size_t)size, exchange->err) == 0)
        return S3StatusOK;
    exchange->failed = true;
    return S3StatusAbortedByCallback;
}

static S3Status on_objects(int truncated, const char *next_marker, int count,
                           const S3ListBucketContent *objects, int prefix_count,
                           const char **prefixes, void *context)
{
    struct exchange *exchange = context;
    exchange->request->truncated = truncated;
    for (int i = 0; i < count && !exchange->failed; i++)
        exchange->failed = store_request_found(exchange->request, objects[i].key, objects[i].size,
                                               exchange->err) < 0;
    return exchange->failed ? S3StatusAbortedByCallback : S3StatusOK;
}

/* A version 2 signature does not cover the body, so the store checks that by its MD5. */
static int begin_put(const S3BucketContext *bucket, S3RequestContext *driver,
                     struct exchange *exchange, struct error *err)
{
    const struct store_request *request = exchange->request;
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned hash_size;
    if (!EVP_Digest(request->data, request->size, hash, &hash_size, EVP_md5(), NULL))
        return crypto_error(err, "hash an object");
    AUTO(buffer_free) struct buffer md5 = {0};
    base64_encode(hash, hash_size, &md5);
    if (buffer_check(&md5, err) < 0)
        return -1;

    S3PutProperties properties = {.md5 = md5.data, .expires = -1};
    S3PutObjectHandler handler = {{on_headers, on_end}, on_room};
    S3_put_object(bucket, request->key, request->size, &properties, driver, &handler, exchange);
    return 0;
}

static int begin_request(const S3BucketContext *bucket, S3RequestContext *driver,
                         struct exchange *exchange, struct error *err)
{
    const struct store_request *request = exchange->request;
    const S3ResponseHandler handler = {on_headers, on_end};
    switch (request->verb) {
    case STORE_PUT:
        return begin_put(bucket, driver, exchange, err);
    case STORE_GET:
        S3_get_object(bucket, request->key, NULL, 0, 0, driver,
                      &(S3GetObjectHandler){handler, on_data}, exchange);
        break;
    case STORE_DELETE:
        S3_delete_object(bucket, request->key, driver, &handler, exchange);
        break;
    case STORE_LIST:
        S3_list_bucket(bucket, request->key, *request->after ? request->after : NULL, NULL, 0,
                       driver, &(S3ListBucketHandler){handler, on_objects}, exchange);
        break;
    case STORE_MAKE_ROOT:
        S3_create_bucket(bucket->protocol, bucket->accessKeyId, bucket->secretAccessKey,
                         bucket->hostName, bucket->bucketName, S3CannedAclPrivate, NULL, driver,
                         &handler, exchange);
        break;
    }
    return 0;
}

static int begin_head(const S3BucketContext *bucket, S3RequestContext *driver,
                      struct exchange *exchange, struct error *err)
{
    S3_head_object(bucket, exchange->request->key, driver, &(S3ResponseHandler){on_headers, on_end},
                   exchange);
    return 0;
}

static void wait_for_socket(S3RequestContext *driver)
{
    fd_set readable;
    fd_set writable;
    fd_set exceptional;
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    FD_ZERO(&exceptional);
    int highest = -1;
    (void)S3_get_request_context_fdsets(driver, &readable, &writable, &exceptional, &highest);

    int64_t most_ms = highest < 0 ? BLIND_WAIT_MS : CANCEL_POLL_MS;
    int64_t wanted_ms = S3_get_request_context_timeout(driver);
    struct timeval timeout = {.tv_usec =
                                  1000 * (wanted_ms < 0 ? most_ms : MIN(wanted_ms, most_ms))};
    (void)select(highest + 1, &readable, &writable, &exceptional, &timeout);
}

static int drive(S3RequestContext *driver, struct exchange *exchange, struct error *err)
{
    while (!exchange->finished) {
        int running;
        S3Status status = S3_runonce_request_context(driver, &running);
        if (status != S3StatusOK)
            return error_set(err, ERROR_UNAVAILABLE, "%s", S3_get_status_name(status));
        if (exchange->finished)
            break;
        if (store_request_progress(exchange->request, exchange->moved_bytes, err) < 0)
            return -1;
        wait_for_socket(driver);
    }
    return exchange->failed ? -1 : 0;
}

/* libs3's blocking calls cannot be interrupted, so each request gets a context that we drive. */
static int converse(const S3BucketContext *bucket, opening begin, struct exchange *exchange,
                    struct error *err)
{
    S3RequestContext *driver;
    if (S3_create_request_context(&driver) != S3StatusOK)
        return error_no_memory(err);
    int result = begin(bucket, driver, exchange, err) < 0 ? -1 : drive(driver, exchange, err);

    /* Ending the context ends its request too, which must not replace the reason. */
    exchange->failed = true;
    S3_destroy_request_context(driver);
    return result;
}

static int confirm_put(const S3BucketContext *bucket, struct store_request *request,
                       struct error *err)
{
    struct exchange head = {.request = request, .err = err};
    if (converse(bucket, begin_head, &head, err) < 0 && err->kind == ERROR_CANCELLED)
        return -1;
    if (!head.answered || head.content_length != request->size)
        return error_set(err, ERROR_UNAVAILABLE, "the object did not arrive");
    return 0;
}

/* libs3's success is not taken on trust. It misses the status that follows a "100 Continue", and
 * overlooks a reply that the connection cut short. */
static int libs3_attempt(void *state, struct store_request *request, struct error *err)
{
    struct exchange exchange = {.request = request, .err = err};
    if (converse(state, begin_request, &exchange, err) < 0)
        return -1;
    if (request->verb == STORE_PUT && !exchange.answered)
        return confirm_put(state, request, err);
    if (!exchange.answered ||
        (request->verb == STORE_GET && exchange.moved_bytes < exchange.content_length))
        return error_set(err, ERROR_UNAVAILABLE, "the reply was cut short");
    return 0;
}

static int libs3_open(const struct store_url *url, void **out_state, struct error *err)
{
    xmlInitParser();
    AUTO(drop_memory) S3BucketContext *bucket = malloc(sizeof(*bucket));
    if (!bucket)
        return error_no_memory(err);
    S3Status status = S3_initialize("berth", S3_INIT_ALL, url->host);
    if (status != S3StatusOK)
        return error_set(err, ERROR_INTERNAL, "start libs3: %s", S3_get_status_name(status));

    *bucket = (S3BucketContext){
        .hostName = url->host,
        .bucketName = url->bucket,
        .protocol = S3ProtocolHTTP,
        .uriStyle = S3UriStylePath,
        .accessKeyId = url->access_key,
        .secretAccessKey = url->secret_key,
    };
    *out_state = TAKE(bucket);
    return 0;
}

static void libs3_close(void *state)
{
    free(state);
    S3_deinitialize();
}

const struct store_driver store_libs3_driver = {
    .name = "version 2 signatures, by libs3",
    .open = libs3_open,
    .attempt = libs3_attempt,
    .close = libs3_close,
};
