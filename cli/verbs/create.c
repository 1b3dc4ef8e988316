#include "cli/verbs/create.h"

#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

const struct flag create_flags[] = {
    {"template", "NAME", "its template (default: base)", .field = "template"},
    {"cpus", "N", "its vCPUs (default: the template's)", .field = "cpus"},
    {"memory", "SIZE", "its memory, such as 512M", .field = "memory_bytes", .letter = 'm'},
    {"disk", "SIZE", "its root disk, such as 10G", .field = "disk_bytes"},
    {"env", "K=V", "a variable for its commands; may be repeated", .field = "env", .letter = 'e'},
    {"label", "K=V", "a label to find it by; may be repeated", .field = "labels"},
    {"allow", "RULE", "let it reach this; may be repeated", .field = "allow"},
    {"deny", "RULE", "never let it reach this; may be repeated", .field = "deny"},
    {"secret", "NAME", "add this secret to its requests; may be repeated", .field = "secrets"},
    {"volume", "NAME:/path[:ro]", "mount this volume; may be repeated", .field = "volumes",
     .letter = 'v'},
    {"max-connections", "N", "the most open connections", .field = "max_connections"},
    {"bandwidth", "SIZE", "the most bytes a second each way, such as 10M",
     .field = "max_bytes_per_second"},
    {"idle", "DURATION", "suspend it when idle so long (default: 6h; 0: never)",
     .field = "idle_seconds"},
    {"lifetime", "DURATION", "delete it after this long", .field = "lifetime_seconds"},
    {"checkpoint-every", "DURATION", "take rolling checkpoints, every 1m to 6h",
     .field = "checkpoint_seconds"},
    {"keep", "N", "keep this many rolling checkpoints (default: 3)", .field = "keep_checkpoints"},
    {"from", "CHECKPOINT", "start from this checkpoint", .field = "checkpoint_id"},
    {"boot", NULL, "with --from: boot from the checkpoint's disk", .field = "boot"},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__CreateSandboxRequest request = BERTH__V1__CREATE_SANDBOX_REQUEST__INIT;
    return action_change(call, "POST /sandboxes", &request.base, "id", err);
}

const struct verb create_verb = {
    .name = "create",
    .summary = "Make a sandbox, and print its id",
    .details = "With no --allow it has no network; 'berth policy --help' describes rules. The\n"
               "first sandbox of a new size boots, which takes longer.\n"
               "\n"
               "Example:\n"
               "  ID=$(berth create --memory 1G --allow example.com --lifetime 2h)\n",
    .flags = {create_flags},
    .shows = true,
    .run = run,
};
