#include "lib/rpc/role.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define LABEL_MAX 63

const struct role roles[] = {
    {"api", ROLE_SERVICE},
    {"template", ROLE_SERVICE},
    {"credential", ROLE_SERVICE},
    {"vm", ROLE_NODE_SERVICE},
    {"network", ROLE_NODE_SERVICE},
    {"volume", ROLE_NODE_SERVICE},
    {"api-client", ROLE_INTEGRATOR},
    {"template-client", ROLE_INTEGRATOR},
    {"credential-client", ROLE_INTEGRATOR},
    {"vm-client", ROLE_INTEGRATOR},
    {"network-client", ROLE_INTEGRATOR},
    {"volume-client", ROLE_INTEGRATOR},
    {"injector", ROLE_INTEGRATOR},
    {0},
};

const struct role *role_find(const char *name, struct error *err)
{
    AUTO(buffer_free) struct buffer all = {0};
    for (const struct role *role = roles; role->name; role++) {
        if (text_equal(role->name, name))
            return role;
        buffer_printf(&all, "%s%s", role == roles ? "" : ", ", role->name);
    }
    if (buffer_check(&all, err) == 0)
        error_record(err, ERROR_INVALID, "\"%.64s\" is not a role: those are %s", name, all.data);
    return NULL;
}

bool role_name_is_valid(const char *name)
{
    for (const char *label = name;; label++) {
        size_t length = strspn(label, LABEL_LETTERS);
        if (length == 0 || length > LABEL_MAX)
            return false;
        label += length;
        if (*label != '.')
            return *label == '\0' && label - name <= ROLE_NAME_MAX;
    }
}

int role_make_identity(const char *role, const char *name, struct rpc_identity *out,
                       struct error *err)
{
    const struct role *found = role_find(role, err);
    if (!found)
        return -1;
    if (found->kind == ROLE_SERVICE && *name)
        return error_set(err, ERROR_INVALID, "the role %s takes no name", role);
    if (found->kind != ROLE_SERVICE && !*name)
        return error_set(err, ERROR_INVALID, "the role %s needs %s", role,
                         found->kind == ROLE_NODE_SERVICE ? "a node's id" : "a name");
    if (*name && !role_name_is_valid(name))
        return error_set(err, ERROR_INVALID,
                         "the name \"%.64s\" is not lower-case letters, digits, dashes and dots, "
                         "up to %d between dots and %d in all",
                         name, LABEL_MAX, ROLE_NAME_MAX);
    out->role = found->name;
    TEXT_COPY(out->name, name);
    return 0;
}

const char *role_host(const char *role, const char *name, char out[ROLE_HOST_SIZE])
{
    text_format(out, ROLE_HOST_SIZE, "%s%s%s" ROLE_DOMAIN, name, *name ? "." : "", role);
    return out;
}

int role_read_host(const char *host, struct rpc_identity *out, struct error *err)
{
    size_t length = strlen(host), suffix = strlen(ROLE_DOMAIN);
    if (length <= suffix || !text_equal(host + length - suffix, ROLE_DOMAIN))
        return 0;
    char labels[ROLE_HOST_SIZE];
    if (!text_format(labels, sizeof(labels), "%.*s", (int)(length - suffix), host))
        return error_set(err, ERROR_INVALID, "the name %.64s... is too long", host);
    char *dot = strrchr(labels, '.');
    if (dot)
        *dot = '\0';
    return role_make_identity(dot ? dot + 1 : labels, dot ? labels : "", out, err) < 0 ? -1 : 1;
}
