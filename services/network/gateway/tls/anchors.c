#include "services/network/gateway/tls/anchors.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "services/network/wire.h"

int anchors_map(int fd, struct anchors *out, struct error *err)
{
    AUTO(drop_fd) int owned = fd;
    struct stat info;
    if (fstat(owned, &info) < 0)
        return error_errno(err, errno, "find the trusted authorities");
    size_t size = (size_t)info.st_size;
    void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, owned, 0) : NULL;
    if (data == MAP_FAILED)
        return error_errno(err, errno, "map the trusted authorities");
    *out = (struct anchors){data, size};
    return 0;
}

/* Adds it to the store, and returns whether it has that subject. */
static bool load(X509_STORE *store, const unsigned char *der, size_t size, const X509_NAME *subject,
                 X509_OBJECT *out)
{
    X509 *certificate = d2i_X509(NULL, &der, (long)size);
    bool matches = certificate && X509_NAME_cmp(X509_get_subject_name(certificate), subject) == 0 &&
                   X509_STORE_add_cert(store, certificate);
    X509_free(certificate);
    if (!matches || X509_OBJECT_get0_X509(out))
        return matches;

    /* The store takes its own reference to what a lookup returns, so `out` must hold none. */
    X509 *stored = X509_OBJECT_get0_X509(
        X509_OBJECT_retrieve_by_subject(X509_STORE_get0_objects(store), X509_LU_X509, subject));
    if (!stored || !X509_OBJECT_set1_X509(out, stored))
        return false;
    X509_free(stored);
    return true;
}

static int find_by_subject(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *subject,
                           X509_OBJECT *out)
{
    if (type != X509_LU_X509)
        return 0;
    const struct anchors *anchors = X509_LOOKUP_get_method_data(lookup);
    uint32_t hash = (uint32_t)X509_NAME_hash_ex(subject, NULL, NULL, NULL);
    bool found = false;
    struct wire_anchor anchor;
    for (size_t at = 0; anchors->size - at >= sizeof(anchor); at += anchor.size) {
        memcpy(&anchor, anchors->data + at, sizeof(anchor));
        at += sizeof(anchor);
        if (anchor.size > anchors->size - at)
            break;
        if (anchor.subject_hash == hash)
            found |=
                load(X509_LOOKUP_get_store(lookup), anchors->data + at, anchor.size, subject, out);
    }
    return found;
}

int anchors_attach(struct anchors *anchors, X509_STORE *store, struct error *err)
{
    X509_LOOKUP_METHOD *method = X509_LOOKUP_meth_new("anchors");
    X509_LOOKUP *lookup = method && X509_LOOKUP_meth_set_get_by_subject(method, find_by_subject)
                              ? X509_STORE_add_lookup(store, method)
                              : NULL;
    if (!lookup) {
        X509_LOOKUP_meth_free(method);
        return error_no_memory(err);
    }
    X509_LOOKUP_set_method_data(lookup, anchors);
    return 0;
}
