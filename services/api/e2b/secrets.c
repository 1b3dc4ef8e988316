/* E2B's secrets are the project's unbound ones: they go where a sandbox's rules send them. */

#include "berth/v1/vault.pb-c.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/notes.h"
#include "services/api/e2b/route.h"

#define SECRETS (&berth__v1__secret_service__descriptor)
#define ID_PREFIX "sec_"

static bool is_theirs(const Berth__V1__Secret *secret)
{
    return secret->unbound && secret->scope == BERTH__V1__SECRET__SCOPE__SCOPE_PROJECT;
}

static json_t *describe(const Berth__V1__Secret *secret)
{
    json_auto_t *notes = notes_parse(secret->annotation);
    json_t *metadata = json_object_get(notes, "metadata");
    return json_pack("{ss+ ss sI so ss ss sb ss++}", "secretID", ID_PREFIX, secret->name, "name",
                     secret->name, "currentVersion", (json_int_t)secret->version, "metadata",
                     json_is_object(metadata) ? json_incref(metadata) : json_object(), "createdAt",
                     secret->created_at, "updatedAt", secret->updated_at, "randomizedPlaceholder",
                     false, "placeholder", "${e2b.secrets.", secret->name, "}");
}

static int look_up(struct e2b_call *call, const char *name, Berth__V1__Secret **out,
                   struct error *err)
{
    return e2b_ask(call, SECRETS, "GetSecret", json_pack("{ss}", "name", e2b_lower(call, name)),
                   out, err);
}

/* The one whose id or name the path has. */
static int find(struct e2b_call *call, Berth__V1__Secret **out, struct error *err)
{
    if (look_up(call, text_after(call->parts[0], ID_PREFIX) ?: call->parts[0], out, err) < 0)
        return -1;
    if (!is_theirs(*out))
        return error_set(err, ERROR_NOT_FOUND, "the secret %s is bound to its own hosts",
                         (*out)->name);
    return 0;
}

static int store(struct e2b_call *call, const char *name, const char *old_annotation,
                 struct error *err)
{
    json_auto_t *notes = notes_parse(old_annotation);
    json_t *metadata = json_object_get(call->body, "metadata");
    if (metadata && json_object_set(notes, "metadata", metadata) < 0)
        return error_no_memory(err);
    Berth__V1__Secret *secret;
    if (e2b_ask(call, SECRETS, "SetSecret",
                json_pack("{ss ss sb ss}", "name", name, "value", json_text(call->body, "value"),
                          "unbound", true, "annotation", notes_format(notes, call->arena)),
                &secret, err) < 0)
        return -1;
    return e2b_reply(call, describe(secret), err);
}

static int create(struct e2b_call *call, struct error *err)
{
    const char *name = e2b_lower(call, json_text(call->body, "name"));
    if (!name)
        return error_no_memory(err);
    if (text_after(name, ID_PREFIX))
        return error_set(err, ERROR_INVALID, "only a secret's id starts with " ID_PREFIX);
    if (look_up(call, name, NULL, err) == 0)
        return error_set(err, ERROR_EXISTS, "the project has a secret called %s", name);
    return err->kind == ERROR_NOT_FOUND ? store(call, name, "", err) : -1;
}

static int update(struct e2b_call *call, struct error *err)
{
    Berth__V1__Secret *secret;
    return find(call, &secret, err) < 0 ? -1 : store(call, secret->name, secret->annotation, err);
}

static int get(struct e2b_call *call, struct error *err)
{
    Berth__V1__Secret *secret;
    if (find(call, &secret, err) < 0 || e2b_reply(call, describe(secret), err) < 0)
        return -1;
    if (text_equal(e2b_query(call, "includePlaceholder"), "false"))
        json_object_del(call->reply, "placeholder");
    return 0;
}

static int destroy(struct e2b_call *call, struct error *err)
{
    Berth__V1__Secret *secret;
    if (find(call, &secret, err) < 0)
        return -1;
    return e2b_ask(call, SECRETS, "DeleteSecret", json_pack("{ss}", "name", secret->name), NULL,
                   err);
}

static int take_page(struct e2b_call *call, int size, const char **token, struct error *err)
{
    Berth__V1__ListSecretsResponse *page;
    if (e2b_ask(call, SECRETS, "ListSecrets",
                json_pack("{si ss}", "page_size", size, "page_token", *token), &page, err) < 0)
        return -1;
    for (size_t i = 0; i < page->n_secrets; i++) {
        if (is_theirs(page->secrets[i]) &&
            e2b_reply_item(call, describe(page->secrets[i]), err) < 0)
            return -1;
    }
    *token = page->next_page_token;
    return 0;
}

static int list(struct e2b_call *call, struct error *err)
{
    return e2b_fill_page(call, take_page, err);
}

const struct e2b_route e2b_secret_routes[] = {
    {"POST", "/secrets", 201, create,
     .fields = E2B_FIELDS({"name", E2B_TEXT, .required = true},
                          {"value", E2B_TEXT, .required = true}, {"metadata", .kind = E2B_TEXT_MAP},
                          {"randomizedPlaceholder", E2B_REFUSED, .why = "rules name a secret"})},
    {"GET", "/secrets", 200, .serve = list},
    {"GET", "/secrets/*", 200, .serve = get},
    {"POST", "/secrets/*", 200, update,
     .fields =
         E2B_FIELDS({"value", E2B_TEXT, .required = true}, {"metadata", .kind = E2B_TEXT_MAP})},
    {"DELETE", "/secrets/*", 204, .serve = destroy},
    {0},
};
