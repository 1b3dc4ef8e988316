#include "services/api/sandbox/assignment.h"

#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/volume/mount.h"

#define MACHINE_ID_BYTES 16

struct grants_sandbox assignment_owner(const struct sandbox *sandbox)
{
    return (struct grants_sandbox){sandbox->org_id, sandbox->view->project_id, sandbox->view->id};
}

/* `defaults->env` has room for it. */
static void set_variable(Berth__V1__CommandDefaults *defaults, char *name, char *value)
{
    size_t i = 0;
    while (i < defaults->n_env && !text_equal(defaults->env[i]->key, name))
        i++;
    if (i == defaults->n_env)
        defaults->n_env++;
    defaults->env[i]->key = name;
    defaults->env[i]->value = value;
}

/* The template's variables, then secrets' placeholders, then the sandbox's own. */
static int merge_defaults(struct api *api, const struct sandbox *sandbox, struct arena *arena,
                          Berth__V1__CommandDefaults **out, struct error *err)
{
    const Berth__V1__CommandDefaults *template = sandbox->template_defaults;
    const Berth__V1__Sandbox *view = sandbox->view;
    Berth__V1__Grants *grants;
    if (grants_refresh(api, assignment_owner(sandbox), view->policy, arena, &grants, err) < 0)
        return -1;

    Berth__V1__CommandDefaults *merged = arena_copy(arena, template, sizeof(*template));
    if (!merged)
        return error_no_memory(err);
    merged->n_env = 0;
    merged->env = arena_messages(arena, &berth__v1__command_defaults__env_entry__descriptor,
                                 template->n_env + grants->n_grants + view->n_env);
    if (!merged->env)
        return error_no_memory(err);
    for (size_t i = 0; i < template->n_env; i++)
        set_variable(merged, template->env[i]->key, template->env[i]->value);
    for (size_t i = 0; i < grants->n_grants; i++) {
        if (*grants->grants[i]->env)
            set_variable(merged, grants->grants[i]->env, grants->grants[i]->placeholder);
    }
    for (size_t i = 0; i < view->n_env; i++)
        set_variable(merged, view->env[i]->key, view->env[i]->value);
    *out = merged;
    return 0;
}

int assignment_identity(struct api *api, const struct sandbox *sandbox, struct arena *arena,
                        Berth__V1__Identity **out, struct error *err)
{
    Berth__V1__Identity *identity = arena_message(arena, &berth__v1__identity__descriptor);
    char *machine_id = arena_alloc(arena, 2 * MACHINE_ID_BYTES + 1, 1);
    if (!identity || !machine_id)
        return error_no_memory(err);

    char *id = sandbox->view->id;
    uint8_t hash[CRYPTO_HASH_SIZE];
    Berth__V1__ProjectRef project = BERTH__V1__PROJECT_REF__INIT;
    project.project_id = sandbox->view->project_id;
    Berth__V1__TrustBundle *trust;
    if (crypto_sha256(id, strlen(id), hash, err) < 0 ||
        api_call(api->credential, "GetTrustBundle", &project.base, arena, &trust, err) < 0 ||
        merge_defaults(api, sandbox, arena, &identity->defaults, err) < 0)
        return -1;

    hex_encode(hash, MACHINE_ID_BYTES, machine_id);
    identity->hostname = id;
    identity->machine_id = machine_id;
    identity->trusted_certificates = trust->certificates;
    identity->generation = sandbox->generation;
    *out = identity;
    return 0;
}

int assignment_network(const struct sandbox *sandbox, struct arena *arena,
                       Berth__V1__SetNetworkPolicyRequest **out, struct error *err)
{
    Berth__V1__SetNetworkPolicyRequest *request =
        arena_message(arena, &berth__v1__set_network_policy_request__descriptor);
    Berth__V1__Policy **ceilings = arena_alloc(arena, 2, sizeof(void *));
    if (!request || !ceilings)
        return error_no_memory(err);
    request->org_id = (char *)sandbox->org_id;
    request->project_id = sandbox->view->project_id;
    request->sandbox_id = sandbox->view->id;
    request->policy = sandbox->view->policy;
    request->ceilings = ceilings;
    if (sandbox->org_ceiling)
        ceilings[request->n_ceilings++] = sandbox->org_ceiling;
    if (sandbox->project_ceiling)
        ceilings[request->n_ceilings++] = sandbox->project_ceiling;
    *out = request;
    return 0;
}

int assignment_plan(struct api *api, const struct sandbox *sandbox, const char *snapshot_id,
                    struct arena *arena, struct machine_plan *out, struct error *err)
{
    *out = (struct machine_plan){
        .sandbox_id = sandbox->view->id,
        .snapshot_id = snapshot_id,
        .shape = sandbox_shape(sandbox),
    };
    if (assignment_network(sandbox, arena, &out->assignment.network, err) < 0 ||
        mounts_plan(api->db, sandbox, snapshot_id, arena, &out->drives, err) < 0)
        return -1;
    return assignment_identity(api, sandbox, arena, &out->assignment.identity, err);
}

int assignment_rewind(struct api *api, struct sandbox *sandbox, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, "SELECT nextval('generations')", NULL, &arena, &rows, err) < 0)
        return -1;
    sandbox->generation = (uint64_t)db_int(&rows, 0, 0);
    return 0;
}
