#include <string.h>
#include <time.h>

#include "lib/rpc/certificate.h"
#include "lib/rpc/tls.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define REMEMBERED 1024

/* A connection can outlive its certificate, so each call is checked. Parsing takes far longer than
 * a call, so what it found is kept. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct remembered {
    struct certificate certificate;
    bool is_revoked;
    unsigned generation; /* of the files that said so */
    char pem[];
} * remembered[REMEMBERED];

static struct remembered **slot_for(const char *pem)
{
    unsigned hash = 0;
    for (; *pem; pem++)
        hash = hash * 31 + (unsigned char)*pem;
    return &remembered[hash % REMEMBERED];
}

static int recall_or_read(const char *pem, struct certificate *out, bool *out_revoked,
                          struct error *err)
{
    unsigned generation = tls_generation();
    struct remembered **slot = slot_for(pem);
    LOCKED(&lock);
    if (!*slot || (*slot)->generation != generation || !text_equal((*slot)->pem, pem)) {
        size_t size = strlen(pem);
        AUTO(drop_memory) struct remembered *fresh = malloc(sizeof(*fresh) + size + 1);
        if (!fresh)
            return error_no_memory(err);
        if (certificate_read(pem, size, &fresh->certificate, err) < 0)
            return -1;
        fresh->is_revoked = tls_is_revoked(pem);
        fresh->generation = generation;
        memcpy(fresh->pem, pem, size + 1);
        free(*slot);
        *slot = TAKE(fresh);
    }
    *out = (*slot)->certificate;
    *out_revoked = (*slot)->is_revoked;
    return 0;
}

static const char *property(const grpc_auth_context *context, const char *name)
{
    grpc_auth_property_iterator all = grpc_auth_context_find_properties_by_name(context, name);
    const grpc_auth_property *first = grpc_auth_property_iterator_next(&all);
    return first ? first->value : "";
}

static void drop_context(grpc_auth_context **context)
{
    grpc_auth_context_release(*context);
}

int tls_identify(grpc_call *call, struct rpc_identity *out, struct error *err)
{
    AUTO(drop_context) grpc_auth_context *context = grpc_call_auth_context(call);
    if (text_equal(property(context, GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME), "insecure"))
        return 0;

    struct certificate shown;
    bool is_revoked;
    if (recall_or_read(property(context, GRPC_X509_PEM_CERT_PROPERTY_NAME), &shown, &is_revoked,
                       err) < 0)
        return error_set(err, ERROR_UNAUTHENTICATED, "the caller has no identity: %s",
                         err->message);
    char host[ROLE_HOST_SIZE];
    if (is_revoked || time(NULL) > shown.expires_s)
        return error_set(err, ERROR_UNAUTHENTICATED, "the certificate of %s %s",
                         role_host(shown.identity.role, shown.identity.name, host),
                         is_revoked ? "is revoked" : "has expired");
    *out = shown.identity;
    return 1;
}
