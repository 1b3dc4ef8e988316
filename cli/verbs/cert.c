#include <sys/stat.h>
#include <unistd.h>

#include "cli/cert/authority.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/verbs/verbs.h"
#include "lib/config/config.h"
#include "lib/rpc/crl_file.h"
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

/* What `given` stands for, ending with NULL: a file, a folder's tls.crt, or those of its services.
 */
static const char **find_certificates(struct arena *arena, const char *given)
{
    size_t role_count = 0, count = 0;
    while (roles[role_count].name)
        role_count++;
    const char **paths = (const char **)arena_alloc(arena, role_count + 2, sizeof(*paths));
    struct stat status;
    if (paths && (stat(given, &status) < 0 || !S_ISDIR(status.st_mode)))
        paths[count++] = given;
    for (size_t i = 0; paths && i <= role_count; i++) {
        const char *path = i < role_count
                               ? arena_printf(arena, "%s/%s/tls.crt", given, roles[i].name)
                               : arena_printf(arena, "%s/tls.crt", given);
        if (path && access(path, F_OK) == 0)
            paths[count++] = path;
    }
    return paths;
}

static int run_revoke(struct invocation *call, struct error *err)
{
    char folder[PATH_MAX], list[PATH_MAX];
    const char *given = call->arguments[0];
    const char **paths = find_certificates(&call->arena, given);
    if (!paths || call->arena.failed)
        return error_no_memory(err);
    if (!*paths)
        return error_set(err, ERROR_INVALID, "%s holds no tls.crt, nor a service's folder with one",
                         given);
    if (find_authority(call, folder, err) < 0 ||
        file_path(list, err, "%s/" CRL_FILE_NAME, folder) < 0 ||
        authority_revoke(folder, paths, err) < 0)
        return -1;
    output_line(list);
    return 0;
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

static const struct verb revoke_verb = {
    .name = "revoke",
    .arguments = "CERTIFICATE",
    .summary = "Add a certificate to the authority's revocation list, and print that file",
    .details =
        "CERTIFICATE is a tls.crt, its folder, or a folder from 'node' or 'services', which\n"
        "stands for all three in it. It takes effect once you copy the list, ca.crl, to\n"
        "each service's folder, beside its ca.crt. No service needs a restart.\n"
        "\n"
        "Example:\n"
        "  berth cert revoke edge-proxy --ca ca\n"
        "  for folder in control/*/; do cp ca/ca.crl \"$folder\"; done\n",
    .flags = {authority_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_revoke,
};

const struct verb cert_verb = {
    .name = "cert",
    .summary = "Make and revoke the certificates for gRPC over TCP",
    .subverbs = (const struct verb *const[]){&init, &services, &node, &issue, &revoke_verb, NULL},
};
