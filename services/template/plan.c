#include "services/template/plan.h"

#include <string.h>
#include <sys/param.h>

#include "lib/crypto/crypto.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/template/catalog.h"
#include "services/template/recipe.h"
#include "services/template/template.h"

#define PARENTS_MAX 4 /* a guest's drives */
#define PULL_RULES_MAX 3
#define DEFAULT_READY_SECONDS 300
#define BUILDER_LEAST_MEMORY_BYTES (2 * GIB)
/* A builder holds the upload, the layers and the new disk, and keeps half free for the next. */
#define BUILDER_DISKS 4
#define BUILDER_OWN_BYTES (2 * GIB)
#define SEPARATORS " \t\r\n=,\\\"'"

static int describe(const Berth__V1__PlanBuildRequest *request, struct arena *arena,
                    Berth__V1__BuildPlan *plan, struct error *err)
{
    const Berth__V1__Recipe *recipe = request->recipe;
    Berth__V1__Template *template = arena_message(arena, &berth__v1__template__descriptor);
    Berth__V1__Shape *shape = arena_message(arena, &berth__v1__shape__descriptor);
    Berth__V1__Shape *builder = arena_message(arena, &berth__v1__shape__descriptor);
    if (!template || !shape || !builder)
        return error_no_memory(err);
    shape->cpus = recipe->cpus ? recipe->cpus : DEFAULT_CPUS;
    shape->memory_bytes = recipe->memory_bytes ? recipe->memory_bytes : DEFAULT_MEMORY_BYTES;
    shape->disk_bytes = recipe->disk_bytes ? recipe->disk_bytes : DEFAULT_DISK_BYTES;
    builder->cpus = shape->cpus;
    builder->memory_bytes = MAX(shape->memory_bytes, BUILDER_LEAST_MEMORY_BYTES);
    builder->disk_bytes = MIN(BUILDER_OWN_BYTES + BUILDER_DISKS * shape->disk_bytes, TIB);

    template->name = recipe->name;
    template->project_id = request->project_id;
    template->default_shape = shape;
    template->start_command = recipe->start_command;
    template->ready_command = recipe->ready_command;
    template->ready_timeout_seconds =
        recipe->ready_timeout_seconds ? recipe->ready_timeout_seconds : DEFAULT_READY_SECONDS;
    plan->template_ = template;
    plan->builder_shape = builder;
    plan->recipe = request->recipe;
    return 0;
}

/* A pull runs nothing of the image's, and registries send it on to other hosts for tokens and
 * layers. So with no rule given, it may make any web request. These are rules on requests, since
 * "*" has other ports than 80 and 443 tunnelled, and the builder would then meet certificates from
 * the operator's authorities, which only the gateway knows. */
static void allow_pull(const Berth__V1__Recipe *recipe, struct arena *arena,
                       Berth__V1__Policy *policy)
{
    policy->allow[policy->n_allow++] = "https://*:*";
    policy->allow[policy->n_allow++] = "http://*:*";

    /* The gateway can verify neither of these, so they get a tunnel. */
    size_t length = strcspn(recipe->image, "/");
    bool names_registry = recipe->image[length] == '/' && strcspn(recipe->image, ".:") < length;
    bool is_address = strspn(recipe->image, "0123456789.:") == length;
    if (names_registry && (recipe->plain_http || is_address))
        policy->allow[policy->n_allow++] = arena_copy(arena, recipe->image, length);
}

static int choose_policy(const Berth__V1__Recipe *recipe, struct arena *arena,
                         Berth__V1__BuildPlan *plan, struct error *err)
{
    Berth__V1__Policy *policy = arena_message(arena, &berth__v1__policy__descriptor);
    char **for_pull = arena_alloc(arena, PULL_RULES_MAX, sizeof(char *));
    if (!policy || !for_pull)
        return error_no_memory(err);
    policy->n_allow = recipe->n_allow;
    policy->allow = recipe->allow;
    policy->n_deny = recipe->n_deny;
    policy->deny = recipe->deny;
    policy->n_secrets = recipe->n_secrets;
    policy->secrets = recipe->secrets;
    plan->builder_policy = policy;
    if (!*recipe->image || recipe->n_allow > 0)
        return 0;

    policy->allow = for_pull;
    allow_pull(recipe, arena, policy);
    return arena->failed ? error_no_memory(err) : 0;
}

static void add_name(struct buffer *names, const char *word)
{
    char name[RECIPE_NAME_MAX + 1];
    const char *tag = strchrnul(word, ':');
    if ((!*tag || text_equal(tag, ":latest")) &&
        text_format(name, sizeof(name), "%.*s", (int)(tag - word), word) && recipe_is_name(name))
        buffer_printf(names, " %s", name);
}

/* Lists each word that could name an image. A template that is listed in vain costs only a drive,
 * so this need not understand the Dockerfile. */
static void list_image_names(const Berth__V1__Recipe *recipe, char *dockerfile,
                             struct buffer *names)
{
    char *rest = NULL;
    const char *last = "", *before_last = "";
    for (char *word = strtok_r(dockerfile, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        size_t length = strlen(last);
        if ((length >= strlen("from") && strcasecmp(last + length - strlen("from"), "from") == 0) ||
            strcasecmp(before_last, "arg") == 0 || text_equal(before_last, "--platform"))
            add_name(names, word);
        before_last = last;
        last = word;
    }
    for (size_t i = 0; i < recipe->n_args; i++)
        add_name(names, recipe->args[i]->value);
}

static int find_parents(struct db *db, const Berth__V1__PlanBuildRequest *request,
                        struct arena *arena, Berth__V1__BuildPlan *plan, struct error *err)
{
    const Berth__V1__Recipe *recipe = request->recipe;
    if (recipe->dockerfile.len == 0)
        return 0;
    char *dockerfile = arena_copy(arena, recipe->dockerfile.data, recipe->dockerfile.len);
    plan->parents = arena_messages(arena, &berth__v1__template__descriptor, PARENTS_MAX);
    if (!dockerfile || !plan->parents)
        return error_no_memory(err);
    AUTO(buffer_free) struct buffer names = {0};
    buffer_append_text(&names, "");
    list_image_names(recipe, dockerfile, &names);

    struct db_rows rows;
    if (buffer_check(&names, err) < 0 ||
        db_query(db,
                 "SELECT version FROM templates WHERE project_id IN ('', $1) AND name <> $2"
                 " AND name = ANY (string_to_array($3, ' ')) ORDER BY name",
                 DB_ARGS(DB_TEXT(request->project_id), DB_TEXT(recipe->name), DB_TEXT(names.data)),
                 arena, &rows, err) < 0)
        return -1;
    if (rows.count > PARENTS_MAX)
        return error_set(err, ERROR_INVALID, "a Dockerfile can name at most %d templates",
                         PARENTS_MAX);
    for (int row = 0; row < rows.count; row++) {
        if (catalog_find_version(db, request->project_id, db_text(&rows, row, 0), arena,
                                 plan->parents[plan->n_parents++], err) < 0)
            return -1;
    }
    return 0;
}

/* A Dockerfile's images count as unchanged, since its cache would keep them too. */
static bool has_fixed_input(const Berth__V1__Recipe *recipe)
{
    if (recipe->upload)
        return *recipe->upload_digest != '\0';
    return recipe->dockerfile.len > 0 || strchr(recipe->image, '@');
}

static int digest_recipe(const Berth__V1__Recipe *recipe, struct arena *arena,
                         Berth__V1__BuildPlan *plan, struct error *err)
{
    Berth__V1__Recipe essence = *recipe;
    essence.no_cache = false;
    essence.n_tags = 0;
    essence.pool_choice_case = BERTH__V1__RECIPE__POOL_CHOICE__NOT_SET;
    ProtobufCBinaryData packed = arena_pack(arena, &essence.base);
    char *hex = arena_alloc(arena, CRYPTO_HASH_TEXT_SIZE, 1);
    if (!packed.data || !hex)
        return error_no_memory(err);

    AUTO(buffer_free) struct buffer input = {0};
    buffer_append(&input, packed.data, packed.len);
    for (size_t i = 0; i < plan->n_parents; i++)
        buffer_printf(&input, " %s", plan->parents[i]->version);
    if (buffer_check(&input, err) < 0 || crypto_sha256_hex(input.data, input.size, hex, err) < 0)
        return -1;
    plan->template_->recipe_digest = hex;
    return 0;
}

int plan_build(struct rpc_call *call, const Berth__V1__PlanBuildRequest *request,
               Berth__V1__BuildPlan *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const Berth__V1__Recipe *recipe = request->recipe;
    if (!recipe)
        return error_set(err, ERROR_INVALID, "recipe is required");
    if (id_check(request->project_id, "project_id", err) < 0 || recipe_check(recipe, err) < 0 ||
        describe(request, arena, reply, err) < 0 || choose_policy(recipe, arena, reply, err) < 0 ||
        find_parents(context->db, request, arena, reply, err) < 0)
        return -1;
    if (!has_fixed_input(recipe))
        return 0;
    if (digest_recipe(recipe, arena, reply, err) < 0)
        return -1;

    Berth__V1__Template present;
    int found = catalog_find_digest(context->db, reply->template_, arena, &present, err);
    if (found < 0)
        return -1;
    reply->unchanged = found && !recipe->no_cache;
    if (reply->unchanged)
        *reply->template_ = present;
    return 0;
}
