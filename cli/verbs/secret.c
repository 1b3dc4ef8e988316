#include <string.h>
#include <unistd.h>

#include "berth/v1/vault.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"
#include "lib/json/member.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"

/* Well past the API's limit, which then gives the refusal. */
#define INPUT_MAX 65536

// clang-format off
#define SCOPE_FLAGS                                                                                \
    {"scope", "SCOPE", "org, project or sandbox (default: project)", .field = "scope"},            \
    {"sandbox", "ID", "the sandbox whose own secret it is", .field = "sandbox_id"}
// clang-format on

static const struct flag set_flags[] = {
    {"host", "HOST", "where it may be sent: NAME, *.NAME or NAME:PORT; repeatable",
     .field = "hosts"},
    {"method", "METHOD", "only with this method; repeatable", .field = "methods"},
    {"path", "PATH", "only to this path, such as /v1/*; repeatable", .field = "paths"},
    {"header", "HEADER", "send it as a header, with {} for the value", .field = "header"},
    {"basic", "USER", "send it as this user's password, or in a pair such as {}:x",
     .field = "basic"},
    {"query", "NAME", "send it as this query parameter", .field = "query"},
    {"env", "NAME", "give the guest a placeholder in this variable", .field = "env"},
    {"rate", "RATE", "the most uses by all sandboxes, such as 10/s or 1000/h", .field = "rate"},
    {"expires", "DURATION", "stop working after this long, such as 30d", .field = "expires_in_ms"},
    {"expires-at", "TIME", "stop working at this RFC 3339 time", .field = "expires_at"},
    SCOPE_FLAGS,
    {0},
};

static const struct flag scope_flags[] = {SCOPE_FLAGS, {0}};

static const struct flag ls_flags[] = {
    {"sandbox", "ID", "leave out other sandboxes' own", .field = "sandbox_id"},
    {0},
};

static const struct flag authority_flags[] = {
    {"overlap", "DURATION", "how long the old one goes on signing (default: 7d)",
     .field = "overlap_ms"},
    {"immediate", NULL, "stop trusting the old one now, as after a leak", .field = "immediate"},
    {0},
};

static void format_scope(json_t *row, struct buffer *out)
{
    const char *sandbox_id = json_text(row, "sandbox_id");
    buffer_append_text(out, *sandbox_id ? sandbox_id : json_text(row, "scope"));
}

static void format_form(json_t *row, struct buffer *out)
{
    if (*json_text(row, "basic"))
        buffer_printf(out, "Basic %s", json_text(row, "basic"));
    else if (*json_text(row, "query"))
        buffer_printf(out, "?%s={}", json_text(row, "query"));
    else
        buffer_append_text(out, json_text(row, "header"));
}

static const struct column columns[] = {
    {"NAME", .field = "name"},       {"SCOPE", .format = format_scope},
    {"HOSTS", .field = "hosts"},     {"SENT AS", .format = format_form},
    {"RATE", .field = "rate"},       {"EXPIRES", .field = "expires_at"},
    {"VERSION", .field = "version"}, {0},
};

static int read_value(struct arena *arena, ProtobufCBinaryData *out, struct error *err)
{
    if (isatty(STDIN_FILENO)) {
        char *typed = getpass("Value: ");
        if (!typed)
            return error_set(err, ERROR_INVALID, "no value was typed");
        *out = (ProtobufCBinaryData){.len = strlen(typed), .data = (uint8_t *)typed};
        return 0;
    }
    uint8_t *data = arena_alloc(arena, INPUT_MAX, 1);
    if (!data)
        return error_no_memory(err);
    ssize_t size = io_read_full(STDIN_FILENO, data, INPUT_MAX, CLOCK_NEVER, err);
    if (size < 0)
        return error_wrap(err, "standard input");
    if (size > 0 && data[size - 1] == '\n')
        size -= size > 1 && data[size - 2] == '\r' ? 2 : 1;
    *out = (ProtobufCBinaryData){.len = (size_t)size, .data = data};
    return 0;
}

static int run_set(struct invocation *call, struct error *err)
{
    Berth__V1__SetSecretRequest request = BERTH__V1__SET_SECRET_REQUEST__INIT;
    request.name = call->arguments[0];
    if (read_value(&call->arena, &request.value, err) < 0)
        return -1;
    return action_change(call, "POST /secrets", &request.base, "name", err);
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListSecretsRequest request = BERTH__V1__LIST_SECRETS_REQUEST__INIT;
    return action_list(call, "GET /secrets", &request.base, columns, err);
}

static int run_show(struct invocation *call, struct error *err)
{
    Berth__V1__SecretRef request = BERTH__V1__SECRET_REF__INIT;
    request.name = call->arguments[0];
    return action_show(call, "GET /secrets/{name}", &request.base, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__SecretRef request = BERTH__V1__SECRET_REF__INIT;
    return action_change_each(call, "DELETE /secrets/{name}", &request.base, &request.name, err);
}

static int run_rotate_authority(struct invocation *call, struct error *err)
{
    Berth__V1__RotateAuthorityRequest request = BERTH__V1__ROTATE_AUTHORITY_REQUEST__INIT;
    return action_change(call, "POST /secrets:rotate-authority", &request.base, "signs_from", err);
}

static int run_rotate_master_key(struct invocation *call, struct error *err)
{
    Berth__V1__Empty request = BERTH__V1__EMPTY__INIT;
    return action_change(call, "POST /secrets:rotate-master-key", &request.base, "key_id", err);
}

static const struct verb set = {
    .name = "set",
    .arguments = "NAME",
    .summary = "Store a secret, whose value comes on standard input",
    .details = "The gateway adds it to HTTPS requests of sandboxes that are granted it; no guest\n"
               "and no command ever shows it. One final newline is dropped. With no flag but\n"
               "the scope, this replaces the value and keeps the rest.\n"
               "\n"
               "Example:\n"
               "  printf %s \"$TOKEN\" | berth secret set github --host api.github.com \\\n"
               "      --header 'Authorization: Bearer {}' --rate 10/s\n"
               "  berth run --allow api.github.com --secret github -- \\\n"
               "      curl https://api.github.com/user\n",
    .flags = {set_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_set,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List secrets, without their values",
    .flags = {ls_flags},
    .shows = true,
    .run = run_ls,
};

static const struct verb show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "Show where and how a secret is sent",
    .flags = {scope_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_show,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NAME...",
    .summary = "Revoke secrets, from the next request on",
    .flags = {scope_flags},
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

static const struct verb rotate_authority = {
    .name = "rotate-ca",
    .summary = "Give the project a new certificate authority",
    .details = "Running guests trust it at once. Prints the time at which it starts to sign.\n",
    .flags = {authority_flags},
    .shows = true,
    .run = run_rotate_authority,
};

static const struct verb rotate_master_key = {
    .name = "rotate-master-key",
    .summary = "Wrap every stored key under a new master key",
    .details = "The new key is added to the master key file, so back that up again afterwards.\n",
    .shows = true,
    .run = run_rotate_master_key,
};

const struct verb secret_verb = {
    .name = "secret",
    .summary = "Manage secrets that sandboxes use but cannot read",
    .subverbs = (const struct verb *const[]){&set, &ls, &show, &rm, &rotate_authority,
                                             &rotate_master_key, NULL},
};
