#include "lib/confine/confine.h"
#include "lib/db/db.h"
#include "lib/rpc/server.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "services/template/bases.h"
#include "services/template/catalog.h"
#include "services/template/plan.h"
#include "services/template/template.h"
#include "services/template/versions.h"

extern const struct db_migration template_migrations[];

static const struct rpc_service template_service = {
    .descriptor = &berth__v1__template_service__descriptor,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("GetTemplate", catalog_get),
            RPC_UNARY("ListTemplates", catalog_list),
            RPC_UNARY("SetPoolSize", catalog_set_pool_size),
            RPC_UNARY("DeleteTemplate", catalog_delete),
            RPC_UNARY("PlanBuild", plan_build),
            RPC_UNARY("RecordVersion", versions_record),
            RPC_UNARY("PublishVersion", versions_publish),
            RPC_UNARY("ForgetVersion", versions_forget),
            RPC_UNARY("ListPublished", versions_list_published),
            RPC_UNARY("PlanBase", bases_plan),
            RPC_UNARY("RecordBase", bases_record),
            {0},
        },
};

static int confine_service(struct error *err)
{
    AUTO(ruleset_close) struct ruleset rules = RULESET_NONE;
    if (confine_begin("template", &rules, err) < 0 || confine_finish(&rules, err) < 0)
        return -1;
    confine_check_master_key();
    return 0;
}

static int open_service(void *opaque, struct error *err)
{
    struct template_context *context = opaque;
    return db_open("template", &context->db, err);
}

static int start_service(void *opaque, struct error *err)
{
    struct template_context *context = opaque;
    if (db_migrate(context->db, template_migrations, err) < 0)
        return -1;
    return versions_install_base(context->db, err);
}

static void close_service(void *opaque)
{
    struct template_context *context = opaque;
    db_close(context->db);
}

int main(int argc, char **argv)
{
    struct template_context context = {0};
    const struct service service = {
        .name = "template",
        .services = (const struct rpc_service *const[]){&template_service, NULL},
        .context = &context,
        .privileges = PRIVILEGES_BASIC,
        .confine = confine_service,
        .open = open_service,
        .start = start_service,
        .close = close_service,
    };
    return service_main(&service, argc, argv);
}
