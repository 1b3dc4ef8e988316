#include <unistd.h>

#include "berth/v1/credential.pb-c.h"
#include "berth/v1/template.pb-c.h"
#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/lease/redis.h"
#include "lib/log/log.h"
#include "lib/rpc/health.h"
#include "lib/service/service.h"
#include "lib/sys/clock.h"
#include "services/api/api.h"
#include "services/api/build/service.h"
#include "services/api/confinement.h"
#include "services/api/controllers.h"
#include "services/api/e2b/control.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/gauges.h"
#include "services/api/http/front.h"
#include "services/api/http/native.h"
#include "services/api/node/membership.h"
#include "services/api/platform.h"
#include "services/api/port/service.h"
#include "services/api/sandbox/relay.h"
#include "services/api/sandbox/service.h"
#include "services/api/tenancy/auth.h"
#include "services/api/tenancy/service.h"
#include "services/api/vault/service.h"
#include "services/api/volume/service.h"

#define WIND_DOWN_MS 3000
#define HEALTH_TIMEOUT_MS 10000

extern const struct db_migration api_migrations[];

static const struct door *const doors[DOOR_COUNT] = {
    [DOOR_NATIVE] = &native_door,
    [DOOR_PORT] = &port_door,
    [DOOR_E2B] = &e2b_door,
    [DOOR_ENVD] = &envd_door,
};

static int open_api(void *context, struct error *err)
{
    struct api *api = context;
    if (db_open("api", &api->db, err) < 0 || redis_open(&api->redis, err) < 0 ||
        rpc_dial("template", &berth__v1__template_service__descriptor, &api->template, err) < 0 ||
        rpc_dial("credential", &berth__v1__credential_service__descriptor, &api->credential, err) <
            0)
        return -1;
    return controllers_open(api, err);
}

static int require(struct rpc_stub dependency, struct error *err)
{
    if (rpc_health_ask(dependency.channel, HEALTH_TIMEOUT_MS, err) == 0)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "%s", err->message);
}

static int start_api(void *context, struct error *err)
{
    struct api *api = context;
    if (db_migrate(api->db, api_migrations, err) < 0 || auth_bootstrap(api, err) < 0)
        return -1;
    /* The port comes first, so that one in use ends the start before any work has begun. */
    if (!api->front && http_front_start(api, doors, &api->front, err) < 0)
        return -1;
    if (require(api->template, err) < 0 || require(api->credential, err) < 0)
        return -1;
    if (redis_run(api->redis, REDIS_ARGS("PING"), NULL, err) < 0)
        log_warn("starting without Redis: %s", err->message);
    return controllers_start(api, err);
}

static void close_api(void *context)
{
    struct api *api = context;
    http_front_stop(api->front);
    if (!controllers_close(api, clock_now_ms() + WIND_DOWN_MS)) {
        log_info("leaving unfinished operations to the next api");
        _exit(0);
    }
    rpc_channel_free(api->template.channel);
    rpc_channel_free(api->credential.channel);
    redis_close(api->redis);
    db_close(api->db);
}

int main(int argc, char **argv)
{
    static const struct rpc_service *const services[] = {
        &sandbox_service,      &platform_service,
        &process_relay,        &file_relay,
        &tenancy_service,      &secret_service,
        &audit_service,        &build_service,
        &named_volume_service, &port_service,
        &token_service,        &tunnel_relay,
        &membership_service,   NULL,
    };
    struct api api = {0};
    const struct service service = {
        .name = "api",
        .services = services,
        .context = &api,
        .privileges = PRIVILEGES_BASIC,
        .confine = confinement_enter,
        .open = open_api,
        .start = start_api,
        .measure = gauges_measure,
        .close = close_api,
    };
    return service_main(&service, argc, argv);
}
