#include "services/api/http/routes.h"

#include "berth/v1/api.pb-c.h"
#include "berth/v1/build.pb-c.h"
#include "berth/v1/file.pb-c.h"
#include "berth/v1/named_volume.pb-c.h"
#include "berth/v1/port.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "berth/v1/tenancy.pb-c.h"
#include "berth/v1/token.pb-c.h"
#include "berth/v1/vault.pb-c.h"

#define SERVICE(name) (&berth__v1__##name##_service__descriptor)
#define ROUTE(verb, where, name, ...)                                                              \
    {                                                                                              \
        .method = #verb, .path = "/v1" where, .service = SERVICE(name), .call = __VA_ARGS__        \
    }

#define SANDBOX "/sandboxes/{sandbox_id}"
#define VOLUME "/volumes/{name}"
#define PROCESS SANDBOX "/processes/{pid}"

const struct native_route routes[] = {
    ROUTE(POST, "/sandboxes", sandbox, "CreateSandbox", ROUTE_CREATE),
    ROUTE(GET, "/sandboxes", sandbox, "ListSandboxes"),
    ROUTE(GET, SANDBOX, sandbox, "GetSandbox"),
    ROUTE(PATCH, SANDBOX, sandbox, "UpdateSandbox"),
    ROUTE(DELETE, SANDBOX, sandbox, "DeleteSandbox"),
    ROUTE(POST, SANDBOX ":pause", sandbox, "PauseSandbox"),
    ROUTE(POST, SANDBOX ":suspend", sandbox, "SuspendSandbox"),
    ROUTE(POST, SANDBOX ":wake", sandbox, "WakeSandbox"),
    ROUTE(POST, SANDBOX ":checkpoint", sandbox, "CheckpointSandbox"),
    ROUTE(POST, SANDBOX ":rollback", sandbox, "RollbackSandbox"),
    ROUTE(POST, SANDBOX ":fork", sandbox, "ForkSandbox"),
    ROUTE(GET, SANDBOX "/events", sandbox, "WatchSandbox", ROUTE_EVENTS),
    ROUTE(GET, SANDBOX "/policy", sandbox, "GetPolicy"),
    ROUTE(PUT, SANDBOX "/policy", sandbox, "SetPolicy"),
    ROUTE(GET, "/checkpoints", sandbox, "ListCheckpoints"),
    ROUTE(GET, "/checkpoints/{checkpoint_id}", sandbox, "GetCheckpoint"),
    ROUTE(DELETE, "/checkpoints/{checkpoint_id}", sandbox, "DeleteCheckpoint"),
    ROUTE(GET, "/operations/{operation_id}", sandbox, "GetOperation"),

    ROUTE(POST, SANDBOX "/commands", process, "Run", ROUTE_WAIT, "Start"),
    ROUTE(GET, SANDBOX "/processes", process, "ListProcesses", ROUTE_WAIT),
    ROUTE(GET, PROCESS, process, "GetProcess", ROUTE_WAIT),
    ROUTE(GET, PROCESS "/events", process, "Attach", ROUTE_EVENTS),
    ROUTE(POST, PROCESS ":kill", process, "Kill", ROUTE_WAIT),
    ROUTE(POST, PROCESS ":signal", process, "Signal", ROUTE_WAIT),
    ROUTE(POST, PROCESS ":stdin", process, "WriteStdin", ROUTE_INPUT),
    ROUTE(POST, PROCESS ":resize", process, "Resize", ROUTE_WAIT),
    ROUTE(GET, SANDBOX "/metrics", process, "GetMetrics", ROUTE_WAIT),

    ROUTE(GET, SANDBOX "/files", file, "ReadFile", ROUTE_DOWNLOAD),
    ROUTE(PUT, SANDBOX "/files", file, "WriteFile", ROUTE_UPLOAD),
    ROUTE(DELETE, SANDBOX "/files", file, "RemoveFile", ROUTE_WAIT),
    ROUTE(GET, SANDBOX "/files:stat", file, "StatFile", ROUTE_WAIT),
    ROUTE(GET, SANDBOX "/files:list", file, "ListFiles", ROUTE_WAIT),
    ROUTE(POST, SANDBOX "/files:mkdir", file, "MakeFolder", ROUTE_WAIT),
    ROUTE(POST, SANDBOX "/files:move", file, "MoveFile", ROUTE_WAIT),
    ROUTE(POST, SANDBOX "/files:change", file, "ChangeFile", ROUTE_WAIT),
    ROUTE(GET, SANDBOX "/files:watch", file, "WatchFiles", ROUTE_EVENTS),
    ROUTE(POST, SANDBOX "/watchers", file, "CreateWatcher", ROUTE_WAIT),
    ROUTE(POST, SANDBOX "/watchers/{watcher_id}:take", file, "TakeChanges", ROUTE_WAIT),
    ROUTE(DELETE, SANDBOX "/watchers/{watcher_id}", file, "DeleteWatcher", ROUTE_WAIT),

    ROUTE(GET, SANDBOX "/ports", port, "ListPorts"),
    ROUTE(PUT, SANDBOX "/ports/{port}", port, "ExposePort"),
    ROUTE(DELETE, SANDBOX "/ports/{port}", port, "ClosePort"),
    ROUTE(GET, SANDBOX "/ports/{port}:connect", tunnel, "Connect", ROUTE_TUNNEL),

    ROUTE(DELETE, SANDBOX "/tokens", token, "RevokeSandboxTokens"),
    ROUTE(DELETE, VOLUME "/tokens", token, "RevokeVolumeTokens"),

    ROUTE(GET, "/templates", build, "ListTemplates"),
    ROUTE(GET, "/templates/{name}", build, "GetTemplate"),
    ROUTE(PATCH, "/templates/{name}", build, "UpdateTemplate"),
    ROUTE(DELETE, "/templates/{name}", build, "DeleteTemplate"),
    ROUTE(POST, "/builds", build, "StartBuild", ROUTE_CREATE),
    ROUTE(GET, "/builds", build, "ListBuilds"),
    ROUTE(GET, "/builds/{build_id}", build, "GetBuild"),
    ROUTE(PUT, "/builds/{build_id}/upload", build, "UploadToBuild", ROUTE_UPLOAD),
    ROUTE(GET, "/builds/{build_id}/events", build, "WatchBuild", ROUTE_EVENTS),
    ROUTE(POST, "/builds/{build_id}:cancel", build, "CancelBuild"),

    ROUTE(GET, "/nodes", platform, "ListNodes"),
    ROUTE(POST, "/nodes/{node_id}:drain", platform, "DrainNode"),
    ROUTE(POST, "/nodes/{node_id}:undrain", platform, "UndrainNode"),
    ROUTE(DELETE, "/nodes/{node_id}", platform, "RemoveNode"),

    ROUTE(POST, "/volumes", named_volume, "CreateVolume", ROUTE_CREATE),
    ROUTE(GET, "/volumes", named_volume, "ListVolumes"),
    ROUTE(GET, VOLUME, named_volume, "GetVolume"),
    ROUTE(DELETE, VOLUME, named_volume, "DeleteVolume"),
    ROUTE(POST, VOLUME ":grow", named_volume, "GrowVolume"),
    ROUTE(POST, VOLUME ":restore", named_volume, "RestoreVolume"),
    ROUTE(POST, VOLUME "/snapshots", named_volume, "SnapshotVolume", ROUTE_CREATE),
    ROUTE(GET, VOLUME "/snapshots", named_volume, "ListVolumeSnapshots"),
    ROUTE(DELETE, VOLUME "/snapshots/{snapshot_id}", named_volume, "DeleteVolumeSnapshot"),
    ROUTE(GET, VOLUME "/files", named_volume, "ReadVolumeFile", ROUTE_DOWNLOAD),
    ROUTE(PUT, VOLUME "/files", named_volume, "WriteVolumeFile", ROUTE_UPLOAD),
    ROUTE(DELETE, VOLUME "/files", named_volume, "RemoveVolumeFile", ROUTE_WAIT),
    ROUTE(GET, VOLUME "/files:stat", named_volume, "StatVolumeFile", ROUTE_WAIT),
    ROUTE(GET, VOLUME "/files:list", named_volume, "ListVolumeFiles", ROUTE_WAIT),
    ROUTE(POST, VOLUME "/files:mkdir", named_volume, "MakeVolumeFolder", ROUTE_WAIT),
    ROUTE(POST, VOLUME "/files:change", named_volume, "ChangeVolumeFile", ROUTE_WAIT),

    ROUTE(POST, "/orgs", tenancy, "CreateOrg", ROUTE_CREATE),
    ROUTE(GET, "/orgs", tenancy, "ListOrgs"),
    ROUTE(GET, "/orgs/{org}", tenancy, "GetOrg"),
    ROUTE(PATCH, "/orgs/{org}", tenancy, "UpdateOrg"),
    ROUTE(DELETE, "/orgs/{org}", tenancy, "DeleteOrg"),
    ROUTE(POST, "/projects", tenancy, "CreateProject", ROUTE_CREATE),
    ROUTE(GET, "/projects", tenancy, "ListProjects"),
    ROUTE(GET, "/projects/{project}", tenancy, "GetProject"),
    ROUTE(PATCH, "/projects/{project}", tenancy, "UpdateProject"),
    ROUTE(DELETE, "/projects/{project}", tenancy, "DeleteProject"),
    ROUTE(POST, "/keys", tenancy, "CreateKey", ROUTE_CREATE),
    ROUTE(GET, "/keys", tenancy, "ListKeys"),
    ROUTE(DELETE, "/keys/{key_id}", tenancy, "DeleteKey"),

    ROUTE(POST, "/secrets", secret, "SetSecret"),
    ROUTE(GET, "/secrets", secret, "ListSecrets"),
    ROUTE(GET, "/secrets/{name}", secret, "GetSecret"),
    ROUTE(DELETE, "/secrets/{name}", secret, "DeleteSecret"),
    ROUTE(POST, "/secrets:rotate-authority", secret, "RotateAuthority"),
    ROUTE(POST, "/secrets:rotate-master-key", secret, "RotateMasterKey"),
    ROUTE(GET, "/audit", audit, "ListAuditRecords"),
    ROUTE(GET, "/audit:verify", audit, "VerifyAudit"),
    ROUTE(GET, SANDBOX "/audit", audit, "ListSandboxAuditRecords"),
    ROUTE(GET, SANDBOX "/audit:suggest", audit, "SuggestRules"),

    {0},
};
