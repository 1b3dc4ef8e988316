#include "cli/verbs/cp.h"

#include "cli/copy/copy.h"
#include "cli/verbs/verbs.h"

const struct flag cp_flags[] = {
    {"user", "USER[:GROUP]", "who reads or owns the remote files (default: root)", .letter = 'u'},
    {"recursive", NULL, "no effect: folders are always copied whole", .letter = 'r'},
    {0},
};

int cp_run(struct invocation *call, const struct remote_kind *kind, struct error *err)
{
    char *source = call->arguments[0];
    char *destination = call->arguments[1];
    if (!*source || !*destination)
        return error_set(err, ERROR_INVALID, "a path cannot be empty");
    const char *remote_source = place_split(source);
    const char *remote_destination = place_split(destination);
    if (!remote_source == !remote_destination)
        return error_set(err, ERROR_INVALID,
                         "exactly one side must be in %s; write ./a:b for a local name with a "
                         "colon",
                         kind->form);

    struct remote remote = {
        .kind = kind,
        .api = invocation_api(call, err),
        .arena = &call->arena,
        .sandbox_id = remote_source ? source : destination,
        .user = invocation_flag(call, "user"),
    };
    if (!remote.api)
        return -1;
    return remote_source ? copy_download(&remote, remote_source, destination, err)
                         : copy_upload(source, &remote, remote_destination, err);
}

static int run(struct invocation *call, struct error *err)
{
    return cp_run(call, &sandbox_files, err);
}

const struct verb cp_verb = {
    .name = "cp",
    .alias = "copy",
    .arguments = "SOURCE DESTINATION",
    .summary = "Copy a file or folder into or out of a sandbox",
    .details =
        "One side is ID:/path, and the other is a local path, or - for standard input or\n"
        "output. As with cp -r, a source goes inside a destination that is a folder, and\n"
        "otherwise takes its name; FOLDER/. copies a folder's contents. Modes and the links\n"
        "inside a folder are kept.\n"
        "\n"
        "Examples:\n"
        "  berth cp ./project $ID:/srv\n"
        "  berth cp $ID:/srv/project/report.txt .\n",
    .flags = {cp_flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run,
};
