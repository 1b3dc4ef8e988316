#include "services/volume/store/s3_reply.h"

#include <libxml/parser.h>
#include <libxml/tree.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

static void drop_document(xmlDoc **document)
{
    xmlFreeDoc(*document);
}

static xmlDoc *parse(const struct buffer *body)
{
    return xmlReadMemory(body->data, (int)body->size, NULL, NULL,
                         XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
}

static bool is_element(const xmlNode *node, const char *name)
{
    return node && node->type == XML_ELEMENT_NODE && text_equal((const char *)node->name, name);
}

/* The text in the child of that name, or "". */
static const char *child_text(const xmlNode *parent, const char *name)
{
    for (const xmlNode *node = parent ? parent->children : NULL; node; node = node->next)
        if (is_element(node, name) && node->children && node->children->type == XML_TEXT_NODE)
            return (const char *)node->children->content;
    return "";
}

static enum error_kind kind_of(long status, const char *code)
{
    if (text_equal(code, "NoSuchKey"))
        return ERROR_NOT_FOUND;
    if (text_equal(code, "NoSuchBucket"))
        return ERROR_PRECONDITION;
    if (status == 507 || strstr(code, "QuotaExceeded"))
        return ERROR_EXHAUSTED;
    if (status >= 500 || status == 408 || status == 429 || text_equal(code, "RequestTimeout") ||
        text_equal(code, "XAmzContentSHA256Mismatch"))
        return ERROR_UNAVAILABLE;
    return ERROR_DENIED;
}

int s3_reply_failure(long status, const struct buffer *body, struct error *err)
{
    AUTO(drop_document) xmlDoc *document = parse(body);
    const xmlNode *root = xmlDocGetRootElement(document);
    const char *code = child_text(root, "Code");
    return error_set(err, kind_of(status, code), "HTTP %ld %.64s %.256s", status, code,
                     child_text(root, "Message"));
}

int s3_reply_list(const struct buffer *body, struct store_request *request, struct error *err)
{
    AUTO(drop_document) xmlDoc *document = parse(body);
    const xmlNode *root = xmlDocGetRootElement(document);
    if (!is_element(root, "ListBucketResult"))
        return error_set(err, ERROR_DENIED, "its answer is not an S3 list");

    request->truncated = text_equal(child_text(root, "IsTruncated"), "true");
    for (const xmlNode *node = root->children; node; node = node->next) {
        uint64_t size;
        if (is_element(node, "Contents") &&
            (quantity_parse_count(child_text(node, "Size"), &size, err) < 0 ||
             store_request_found(request, child_text(node, "Key"), size, err) < 0))
            return -1;
    }
    return 0;
}
