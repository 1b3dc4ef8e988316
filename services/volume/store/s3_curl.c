#include <curl/curl.h>
#include <libxml/parser.h>
#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/volume/store/driver.h"
#include "services/volume/store/s3_reply.h"

/* S3 with version 4 signatures, which libcurl makes. */

#define IDLE_HANDLES_MAX 16
#define XML_MAX_BYTES (4 * MIB)

struct client {
    const struct store_url *url;
    pthread_mutex_t mutex;
    CURL *idle[IDLE_HANDLES_MAX]; /* each keeps its connection open */
    size_t idle_count;
};

struct exchange {
    struct client *client;
    struct store_request *request;
    CURL *handle;
    struct curl_slist *headers;
    struct buffer xml; /* any reply but an object */
    bool aborted;      /* by a callback, which filled `err` */
    struct error *err;
    char problem[CURL_ERROR_SIZE];
};

static CURL *take_handle(struct client *client)
{
    LOCKED(&client->mutex);
    return client->idle_count > 0 ? client->idle[--client->idle_count] : curl_easy_init();
}

static void exchange_end(struct exchange *exchange)
{
    struct client *client = exchange->client;
    if (exchange->handle) {
        curl_easy_reset(exchange->handle);
        LOCKED(&client->mutex);
        if (client->idle_count < IDLE_HANDLES_MAX)
            client->idle[client->idle_count++] = TAKE(exchange->handle);
    }
    curl_easy_cleanup(exchange->handle);
    curl_slist_free_all(exchange->headers);
    buffer_free(&exchange->xml);
}

static long status_of(const struct exchange *exchange)
{
    long status = 0;
    (void)curl_easy_getinfo(exchange->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static int receive(struct exchange *exchange, const char *data, size_t size)
{
    if (exchange->request->verb == STORE_GET && status_of(exchange) == 200)
        return store_request_receive(exchange->request, data, size, exchange->err);
    if (exchange->xml.size + size > XML_MAX_BYTES)
        return error_set(exchange->err, ERROR_DENIED, "its answer is too long");
    buffer_append(&exchange->xml, data, size);
    return buffer_check(&exchange->xml, exchange->err);
}

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    exchange->aborted = exchange->aborted || receive(exchange, data, size) < 0;
    return exchange->aborted ? 0 : size;
}

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    struct exchange *exchange = context;
    exchange->aborted =
        exchange->aborted ||
        store_request_progress(exchange->request, (uint64_t)(received + sent), exchange->err) < 0;
    return exchange->aborted;
}

/* libcurl signs the URL as it is written, so this must be the canonical form: its query sorted, and
 * escaped as AWS does. */
static void write_address(const struct store_url *url, const struct store_request *request,
                          struct buffer *out)
{
    buffer_printf(out, "%s://%s/%s/", url->tls ? "https" : "http", url->host, url->bucket);
    if (request->verb != STORE_LIST) {
        percent_encode(request->key, strlen(request->key), "/", out);
        return;
    }
    buffer_append_text(out, "?marker=");
    percent_encode(request->after, strlen(request->after), "", out);
    buffer_append_text(out, "&prefix=");
    percent_encode(request->key, strlen(request->key), "", out);
}

static bool add_header(struct exchange *exchange, const char *name, const char *value)
{
    AUTO(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s: %s", name, value);
    struct curl_slist *longer =
        line.failed ? NULL : curl_slist_append(exchange->headers, line.data);
    if (longer)
        exchange->headers = longer;
    return longer != NULL;
}

static int set_message(struct exchange *exchange, const void *body, size_t size, struct error *err)
{
    char hash_text[CRYPTO_HASH_TEXT_SIZE];
    if (crypto_sha256_hex(body ? body : "", size, hash_text, err) < 0)
        return -1;

    const char *token = exchange->client->url->session_token;
    if (!add_header(exchange, "x-amz-content-sha256", hash_text) ||
        (*token && !add_header(exchange, "x-amz-security-token", token)) ||
        (body && !add_header(exchange, "content-type", "application/octet-stream")))
        return error_no_memory(err);

    CURL *handle = exchange->handle;
    const char *method = exchange->request->verb == STORE_DELETE ? "DELETE" : body ? "PUT" : "GET";
    if (curl_easy_setopt(handle, CURLOPT_HTTPHEADER, exchange->headers) ||
        curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method) ||
        (body && (curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size) ||
                  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body))))
        return error_no_memory(err);
    return 0;
}

static int set_connection(struct exchange *exchange, struct error *err)
{
    const struct store_url *url = exchange->client->url;
    AUTO(buffer_free) struct buffer address = {0};
    write_address(url, exchange->request, &address);
    char signing[sizeof(url->region) + 16];
    (void)text_format(signing, sizeof(signing), "aws:amz:%s:s3", url->region);

    CURL *handle = exchange->handle;
    if (address.failed || curl_easy_setopt(handle, CURLOPT_URL, address.data) ||
        curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, signing) ||
        curl_easy_setopt(handle, CURLOPT_USERNAME, url->access_key) ||
        curl_easy_setopt(handle, CURLOPT_PASSWORD, url->secret_key) ||
        (*url->ca_file && curl_easy_setopt(handle, CURLOPT_CAINFO, url->ca_file)) ||
        curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
        curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) ||
        curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange->problem) ||
        curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data) ||
        curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange) ||
        curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress) ||
        curl_easy_setopt(handle, CURLOPT_XFERINFODATA, exchange) ||
        curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L))
        return error_set(err, ERROR_INTERNAL, "libcurl refused a request's options");
    return 0;
}

static int perform(struct exchange *exchange, struct error *err)
{
    CURLcode code = curl_easy_perform(exchange->handle);
    if (exchange->aborted)
        return -1;
    if (code != CURLE_OK)
        return error_set(err,
                         code == CURLE_PEER_FAILED_VERIFICATION ? ERROR_DENIED : ERROR_UNAVAILABLE,
                         "%s", *exchange->problem ? exchange->problem : curl_easy_strerror(code));

    long status = status_of(exchange);
    if (status != 200 && status != 204)
        return s3_reply_failure(status, &exchange->xml, err);
    if (exchange->request->verb == STORE_LIST)
        return s3_reply_list(&exchange->xml, exchange->request, err);
    return 0;
}

static int s3_attempt(void *state, struct store_request *request, struct error *err)
{
    struct client *client = state;
    const void *body = request->verb == STORE_PUT ? request->data : NULL;
    size_t size = request->size;

    /* AWS wants to be told a new bucket's region, unless that is its first. */
    char configuration[256] = "";
    if (request->verb == STORE_MAKE_ROOT) {
        if (!text_equal(client->url->region, "us-east-1"))
            (void)text_format(configuration, sizeof(configuration),
                              "<CreateBucketConfiguration><LocationConstraint>%s"
                              "</LocationConstraint></CreateBucketConfiguration>",
                              client->url->region);
        body = configuration;
        size = strlen(configuration);
    }

    AUTO(exchange_end)
    struct exchange exchange = {
        .client = client, .request = request, .handle = take_handle(client), .err = err};
    if (!exchange.handle)
        return error_no_memory(err);
    if (set_connection(&exchange, err) < 0 || set_message(&exchange, body, size, err) < 0)
        return -1;
    return perform(&exchange, err);
}

static int s3_open(const struct store_url *url, void **out_state, struct error *err)
{
    xmlInitParser();
    AUTO(drop_memory) struct client *client = malloc(sizeof(*client));
    if (!client)
        return error_no_memory(err);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, ERROR_INTERNAL, "libcurl could not start");
    *client = (struct client){.url = url, .mutex = PTHREAD_MUTEX_INITIALIZER};
    *out_state = TAKE(client);
    return 0;
}

static void s3_close(void *state)
{
    struct client *client = state;
    for (size_t i = 0; i < client->idle_count; i++)
        curl_easy_cleanup(client->idle[i]);
    free(client);
    curl_global_cleanup();
}

const struct store_driver store_curl_driver = {
    .name = "version 4 signatures, by libcurl",
    .open = s3_open,
    .attempt = s3_attempt,
    .close = s3_close,
};
