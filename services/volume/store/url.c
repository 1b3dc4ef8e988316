#include "services/volume/store/url.h"

#include <curl/curl.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define DEFAULT_REGION "us-east-1"

static void drop_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

static void drop_part(char **part)
{
    curl_free(*part);
}

static bool has_only(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static bool is_printable(const char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

static bool decode(const char *text, char *out, size_t size)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    buffer_append_text(&decoded, "");
    return percent_decode(text, strlen(text), &decoded) && !decoded.failed &&
           strlen(decoded.data) == decoded.size && text_format(out, size, "%s", decoded.data);
}

/* Leaves `out` alone if the URL has no such part. Returns false if it is broken or too long. */
static bool copy_part(CURLU *url, CURLUPart which, char *out, size_t size)
{
    AUTO(drop_part) char *part = NULL;
    return curl_url_get(url, which, &part, 0) != CURLUE_OK || decode(part, out, size);
}

static bool copy_host(CURLU *url, struct store_url *out)
{
    char host[sizeof(out->host)] = "";
    char port[8] = "";
    return copy_part(url, CURLUPART_HOST, host, sizeof(host)) &&
           copy_part(url, CURLUPART_PORT, port, sizeof(port)) &&
           text_format(out->host, sizeof(out->host), "%s%s%s", host, *port ? ":" : "", port);
}

static int read_path(CURLU *url, struct store_url *out, struct error *err)
{
    char path[sizeof(out->bucket) + sizeof(out->prefix)] = "";
    bool valid = copy_part(url, CURLUPART_PATH, path, sizeof(path));
    char *rest = NULL;
    const char *bucket = strtok_r(path, "/", &rest);
    if (!valid || !bucket || !has_only(bucket, NAME_CHARACTERS) || !TEXT_COPY(out->bucket, bucket))
        return error_set(err, ERROR_INVALID,
                         "its path must start with a bucket's name, as in s3://HOST/BUCKET");

    for (const char *part; (part = strtok_r(NULL, "/", &rest));) {
        size_t used = strlen(out->prefix);
        if (!has_only(part, NAME_CHARACTERS) || *part == '.' ||
            !text_format(out->prefix + used, sizeof(out->prefix) - used, "%s/", part))
            return error_set(err, ERROR_INVALID,
                             "its prefix must be under %zu letters, digits, '-', '_', '.' and '/'",
                             sizeof(out->prefix) - 1);
    }
    return 0;
}

static bool read_option(const char *option, struct store_url *out)
{
    const char *value;
    if ((value = text_after(option, "region=")))
        return decode(value, out->region, sizeof(out->region));
    if ((value = text_after(option, "ca=")))
        return decode(value, out->ca_file, sizeof(out->ca_file));
    if ((value = text_after(option, "tls="))) {
        out->tls = text_equal(value, "true");
        return out->tls || text_equal(value, "false");
    }
    if ((value = text_after(option, "signature="))) {
        out->signature = text_equal(value, "v2")   ? STORE_SIGNATURE_V2
                         : text_equal(value, "v4") ? STORE_SIGNATURE_V4
                                                   : STORE_SIGNATURE_AUTO;
        return out->signature != STORE_SIGNATURE_AUTO || text_equal(value, "auto");
    }
    return false;
}

static int read_options(CURLU *url, struct store_url *out, struct error *err)
{
    AUTO(drop_part) char *query = NULL;
    if (curl_url_get(url, CURLUPART_QUERY, &query, 0) != CURLUE_OK)
        return 0;
    char *rest = query;
    for (const char *option; (option = strsep(&rest, "&"));)
        if (*option && !read_option(option, out))
            return error_set(err, ERROR_INVALID,
                             "its options are tls=true|false, signature=auto|v2|v4, region=NAME "
                             "and ca=FILE");
    return 0;
}

static int read_endpoint_setting(struct store_url *out, struct error *err)
{
    const char *text = config_text("AWS_ENDPOINT_URL_S3", config_text("AWS_ENDPOINT_URL", NULL));
    if (!text)
        return 0;
    AUTO(drop_url) CURLU *url = curl_url();
    out->tls = text_after(text, "https://") != NULL;
    if (!(out->tls || text_after(text, "http://")) ||
        curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK || !copy_host(url, out))
        return error_set(err, ERROR_INVALID, "AWS_ENDPOINT_URL must be an http or https URL");
    return 0;
}

static int read_credentials(CURLU *url, struct store_url *out, struct error *err)
{
    bool valid = copy_part(url, CURLUPART_USER, out->access_key, sizeof(out->access_key)) &&
                 copy_part(url, CURLUPART_PASSWORD, out->secret_key, sizeof(out->secret_key));
    if (valid && !*out->access_key && !*out->secret_key)
        valid = TEXT_COPY(out->access_key, config_text("AWS_ACCESS_KEY_ID", "")) &&
                TEXT_COPY(out->secret_key, config_text("AWS_SECRET_ACCESS_KEY", "")) &&
                TEXT_COPY(out->session_token, config_text("AWS_SESSION_TOKEN", ""));
    if (!valid || !is_printable(out->access_key) || !is_printable(out->secret_key) ||
        !is_printable(out->session_token))
        return error_set(err, ERROR_INVALID, "its credentials are too long, or not plain text");
    if (!*out->access_key || !*out->secret_key)
        return error_set(err, ERROR_INVALID,
                         "it needs KEY:SECRET@ before the host, or else AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY");
    return 0;
}

static int parse_s3(const char *text, struct store_url *out, struct error *err)
{
    AUTO(drop_url) CURLU *url = curl_url();
    /* libcurl would take the bucket of a URL with no host for its host, so lend it one. */
    const char *hostless = text_after(text, "s3:///");
    AUTO(buffer_free) struct buffer with_host = {0};
    if (hostless)
        buffer_printf(&with_host, "s3://none/%s", hostless);
    if (buffer_check(&with_host, err) < 0)
        return -1;

    unsigned flags = CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS;
    if (strchr(text, '#') ||
        curl_url_set(url, CURLUPART_URL, hostless ? with_host.data : text, flags) != CURLUE_OK ||
        (!hostless && !copy_host(url, out)))
        return error_set(err, ERROR_INVALID,
                         "it is malformed; in a secret, write / as %%2F, @ as %%40, ? as %%3F, "
                         "# as %%23 and %% as %%25");

    out->tls = true;
    (void)TEXT_COPY(out->region,
                    config_text("AWS_REGION", config_text("AWS_DEFAULT_REGION", DEFAULT_REGION)));
    (void)TEXT_COPY(out->ca_file, config_text("AWS_CA_BUNDLE", ""));
    if ((!*out->host && read_endpoint_setting(out, err) < 0) || read_path(url, out, err) < 0 ||
        read_options(url, out, err) < 0 || read_credentials(url, out, err) < 0)
        return -1;

    if (!*out->region || !has_only(out->region, NAME_CHARACTERS))
        return error_set(err, ERROR_INVALID, "its region must be a name such as " DEFAULT_REGION);
    if (!*out->host)
        (void)text_format(out->host, sizeof(out->host), "s3.%s.amazonaws.com", out->region);
    return 0;
}

int store_url_parse(const char *text, struct store_url *out, struct error *err)
{
    *out = (struct store_url){0};
    if (text_after(text, "s3://"))
        return parse_s3(text, out, err);

    const char *path = text_after(text, "file://");
    if (!path || *path != '/' || !decode(path, out->folder, sizeof(out->folder)))
        return error_set(err, ERROR_INVALID, "it must be file:///FOLDER or s3://HOST/BUCKET");
    return 0;
}
