#include "cli/cert/authority.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/verbs/verbs.h"
#include "lib/config/config.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"

#define AUTHORITY_VALID "3650d"
#define CERTIFICATE_VALID "365d"
#define VALID_MAX_MS (UINT64_C(36500) * 24 * 3600 * 1000)

static const struct flag authority_flags[] = {
    {"ca", "DIR", .help = "the authority's folder (default: ca in BERTH_HOME)"},
    {0},
};

static const struct flag init_flags[] = {
    {"valid", "TIME", .help = "how long it lasts (default: " AUTHORITY_VALID ")"},
    {0},
};

static const struct flag issue_flags[] = {
    {"out", "DIR", .help = "where the files go (default: a folder here, named for the holder)"},
    {"valid", "TIME", .help = "how long they last (default: " CERTIFICATE_VALID ")"},
    {0},
};

static int find_authority(const struct invocation *call, char out[PATH_MAX], struct error *err)
{
    const char *given = invocation_flag(call, "ca");
    return given ? file_path(out, err, "%s", given) : file_path(out, err, "%s/ca", config_home());
}

static int read_validity(const struct invocation *call, const char *fallback, int64_t *out_s,
                         struct error *err)
{
    const char *given = invocation_flag(call, "valid");
    uint64_t ms;
    if (quantity_parse_ms(given ? given : fallback, &ms, err) < 0)
        return error_wrap(err, "--valid");
    if (ms < 1000 || ms > VALID_MAX_MS)
        return error_set(err, ERROR_INVALID, "--valid must be from 1s to 36500d");
    *out_s = (int64_t)(ms / 1000);
    return 0;
}

static int run_init(struct invocation *call, struct error *err)
{
    char folder[PATH_MAX];
    int64_t valid_s;
    if (find_authority(call, folder, err) < 0 ||
        read_validity(call, AUTHORITY_VALID, &valid_s, err) < 0 ||
        authority_create(folder, valid_s, err) < 0)
        return -1;
    output_line(folder);
    return 0;
}

static int issue_into(const struct invocation *call, const char *role, const char *name,
                      const char *out, struct error *err)
{
    char folder[PATH_MAX];
    struct certificate_order order = {.out = out};
    if (role_make_identity(role, name, &order.identity, err) < 0 ||
        read_validity(call, CERTIFICATE_VALID, &order.valid_s, err) < 0 ||
        find_authority(call, folder, err) < 0)
        return -1;
    return authority_issue(folder, &order, err);
}

static const char *destination(const struct invocation *call, const char *fallback)
{
    const char *given = invocation_flag(call, "out");
    return given ? given : fallback;
}

static int run_issue(struct invocation *call, struct error *err)
{
    const char *role = call->arguments[0], *name = call->arguments[1];
    const char *out = destination(call, name ? name : role);
    if (issue_into(call, role, name ? name : "", out, err) < 0)
        return -1;
    output_line(out);
    return 0;
}

static int issue_kind(const struct invocation *call, enum role_kind kind, const char *name,
                      const char *out, struct error *err)
{
    for (const struct role *role = roles; role->name; role++) {
        char folder[PATH_MAX];
        if (role->kind == kind && (file_path(folder, err, "%s/%s", out, role->name) < 0 ||
                                   issue_into(call, role->name, name, folder, err) < 0))
            return -1;
    }
    output_line(out);
    return 0;
}

static int run_services(struct invocation *call, struct error *err)
{
    return issue_kind(call, ROLE_SERVICE, "", destination(call, "services"), err);
}

static int run_node(struct invocation *call, struct error *err)
{
    const char *id = call->arguments[0];
    return issue_kind(call, ROLE_NODE_SERVICE, id, destination(call, id), err);
}

static const struct verb init = {
    .name = "init",
    .summary = "Make a cluster's certificate authority, and print its folder",
    .details = "Whoever has its ca.key can be any service. No service needs that file.\n",
    .flags = {authority_flags, init_flags},
    .run = run_init,
};

static const struct verb services = {
    .name = "services",
    .summary = "Issue the certificates of the api, template and credential services",
    .details = "The folder that it prints is their BERTH_TLS_DIR. To renew, run it again.\n",
    .flags = {authority_flags, issue_flags},
    .run = run_services,
};

static const struct verb node = {
    .name = "node",
    .arguments = "ID",
    .summary = "Issue the certificates of a node's vm, network and volume services",
    .details = "The folder that it prints is their BERTH_TLS_DIR. To renew, run it again.\n",
    .flags = {authority_flags, issue_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_node,
};

static const struct verb issue = {
    .name = "issue",
    .arguments = "ROLE [NAME]",
    .summary = "Issue one certificate, such as an integrator's, and print its folder",
    .details = "The folder gets tls.crt, tls.key and ca.crt. An integrator's ROLE is one of:\n"
               "  api-client, template-client, credential-client,\n"
               "  vm-client, network-client, volume-client    may call that one service\n"
               "  injector                                    may ask the vault for secrets\n"
               "A service's ROLE is its own name, and on a node NAME is the node's id.\n"
               "\n"
               "Example:\n"
               "  berth cert issue injector edge-proxy --valid 90d\n",
    .flags = {authority_flags, issue_flags},
    .least_arguments = 1,
    .most_arguments = 2,
    .run = run_issue,
};

const struct verb cert_verb = {
    .name = "cert",
    .summary = "Make the certificates for gRPC over TCP",
    .subverbs = (const struct verb *const[]){&init, &services, &node, &issue, NULL},
};
