#include "berth/v1/named_volume.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/cp.h"
#include "cli/verbs/verbs.h"
#include "lib/text/quantity.h"

static const struct flag create_flags[] = {
    {"size", "SIZE", "its size (default: 10G, or its source's)", .field = "size_bytes",
     .letter = 's'},
    {"from", "VOLUME[@SNAPSHOT]", "clone this, which copies nothing", .field = "source"},
    {0},
};

static const struct column columns[] = {
    {"NAME", .field = "name"},        {"SIZE", .field = "size_bytes"},
    {"WRITER", .field = "writer"},    {"READERS", .field = "readers"},
    {"STORED", .field = "stored_at"}, {0},
};

static const struct column snapshot_columns[] = {
    {"ID", .field = "id"},
    {"SIZE", .field = "size_bytes"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_create(struct invocation *call, struct error *err)
{
    Berth__V1__CreateVolumeRequest request = BERTH__V1__CREATE_VOLUME_REQUEST__INIT;
    request.name = call->arguments[0];
    return action_change(call, "POST /volumes", &request.base, "name", err);
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListVolumesRequest request = BERTH__V1__LIST_VOLUMES_REQUEST__INIT;
    return action_list(call, "GET /volumes", &request.base, columns, err);
}

static int run_show(struct invocation *call, struct error *err)
{
    Berth__V1__VolumeRef request = BERTH__V1__VOLUME_REF__INIT;
    request.name = call->arguments[0];
    return action_show(call, "GET /volumes/{name}", &request.base, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__VolumeRef request = BERTH__V1__VOLUME_REF__INIT;
    return action_change_each(call, "DELETE /volumes/{name}", &request.base, &request.name, err);
}

static int run_grow(struct invocation *call, struct error *err)
{
    Berth__V1__GrowVolumeRequest request = BERTH__V1__GROW_VOLUME_REQUEST__INIT;
    request.name = call->arguments[0];
    if (quantity_parse_bytes(call->arguments[1], &request.size_bytes, err) < 0)
        return -1;
    return action_change(call, "POST /volumes/{name}:grow", &request.base, NULL, err);
}

static int run_cp(struct invocation *call, struct error *err)
{
    return cp_run(call, &volume_files, err);
}

static int run_snapshot(struct invocation *call, struct error *err)
{
    Berth__V1__VolumeRef request = BERTH__V1__VOLUME_REF__INIT;
    request.name = call->arguments[0];
    return action_change(call, "POST /volumes/{name}/snapshots", &request.base, "id", err);
}

static int run_snapshots(struct invocation *call, struct error *err)
{
    Berth__V1__ListVolumeSnapshotsRequest request = BERTH__V1__LIST_VOLUME_SNAPSHOTS_REQUEST__INIT;
    request.name = call->arguments[0];
    return action_list(call, "GET /volumes/{name}/snapshots", &request.base, snapshot_columns, err);
}

static int change_by_snapshot(struct invocation *call, const char *route, struct error *err)
{
    Berth__V1__VolumeSnapshotRef request = BERTH__V1__VOLUME_SNAPSHOT_REF__INIT;
    request.name = call->arguments[0];
    request.snapshot_id = call->arguments[1];
    return action_change(call, route, &request.base, NULL, err);
}

static int run_restore(struct invocation *call, struct error *err)
{
    return change_by_snapshot(call, "POST /volumes/{name}:restore", err);
}

static int run_forget(struct invocation *call, struct error *err)
{
    return change_by_snapshot(call, "DELETE /volumes/{name}/snapshots/{snapshot_id}", err);
}

static const struct verb create = {
    .name = "create",
    .arguments = "NAME",
    .summary = "Make an empty volume or a clone, and print its name",
    .flags = {create_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_create,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List volumes, with the sandboxes that use them",
    .shows = true,
    .run = run_ls,
};

static const struct verb show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "Describe a volume",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_show,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NAME...",
    .summary = "Delete volumes that no sandbox uses, with their snapshots",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

static const struct verb grow = {
    .name = "grow",
    .arguments = "NAME SIZE",
    .summary = "Make a volume larger, even while a sandbox writes to it",
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run_grow,
};

static const struct verb cp = {
    .name = "cp",
    .alias = "copy",
    .arguments = "SOURCE DESTINATION",
    .summary = "Copy a file or folder into or out of a volume",
    .details = "As 'berth cp', but one side is NAME:/path. Copying in needs a volume that no\n"
               "sandbox uses.\n",
    .flags = {cp_flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run_cp,
};

static const struct verb snapshot = {
    .name = "snapshot",
    .arguments = "NAME",
    .summary = "Keep what a volume holds now, and print the snapshot's id",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_snapshot,
};

static const struct verb snapshots = {
    .name = "snapshots",
    .arguments = "NAME",
    .summary = "List a volume's snapshots",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_snapshots,
};

static const struct verb restore = {
    .name = "restore",
    .arguments = "NAME SNAPSHOT",
    .summary = "Put a volume that no sandbox uses back to a snapshot",
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run_restore,
};

static const struct verb forget = {
    .name = "forget",
    .arguments = "NAME SNAPSHOT",
    .summary = "Delete one of a volume's snapshots",
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run_forget,
};

const struct verb volume_verb = {
    .name = "volume",
    .summary = "Manage disks that outlive sandboxes",
    .details = "A volume has one writer, or any number of readers.\n"
               "\n"
               "Example:\n"
               "  berth volume create cache --size 2G\n"
               "  berth run --volume cache:/cache -- touch /cache/kept\n",
    .subverbs = (const struct verb *const[]){&create, &ls, &show, &rm, &grow, &cp, &snapshot,
                                             &snapshots, &restore, &forget, NULL},
};
