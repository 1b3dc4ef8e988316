#include "services/template/recipe.h"

#include <string.h>

#include "lib/text/quantity.h"
#include "services/template/catalog.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define IMAGE_CHARACTERS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-:/@"
#define IMAGE_MAX 512
#define DOCKERFILE_MAX (256 * KIB)
#define ARGS_MAX 256
#define TAGS_MAX 64
#define TAG_MAX 128
#define TEXT_MAX (64 * KIB)
#define READY_MAX_SECONDS 3600

/* A name must do as an image's too, for FROM. */
bool recipe_is_name(const char *text)
{
    for (const char *at = text;; at++) {
        size_t run = strspn(at, LOWER_CASE_AND_DIGITS);
        at += run;
        if (run == 0 || !*at)
            return run > 0 && at - text <= RECIPE_NAME_MAX;
        if (!strchr("-_.", *at))
            return false;
    }
}

static int check_source(const Berth__V1__Recipe *recipe, struct error *err)
{
    bool has_dockerfile = recipe->dockerfile.len > 0;
    int sources = (*recipe->image != '\0') + (*recipe->sandbox_id != '\0') +
                  (has_dockerfile || recipe->upload);
    if (sources != 1)
        return error_set(err, ERROR_INVALID,
                         "a build needs one of: an image, a dockerfile, an uploaded image, or a "
                         "sandbox_id");
    size_t length = strlen(recipe->image);
    if (length > IMAGE_MAX || strspn(recipe->image, IMAGE_CHARACTERS) != length)
        return error_set(err, ERROR_INVALID, "\"%.128s\" is not an image's reference",
                         recipe->image);
    if (recipe->dockerfile.len > DOCKERFILE_MAX)
        return error_set(err, ERROR_INVALID, "the dockerfile is larger than 256 KiB");
    if (recipe->dockerignore.len > DOCKERFILE_MAX)
        return error_set(err, ERROR_INVALID, "the dockerignore is larger than 256 KiB");
    if (has_dockerfile && memchr(recipe->dockerfile.data, '\0', recipe->dockerfile.len))
        return error_set(err, ERROR_INVALID,
                         "the dockerfile has NUL bytes: if it is UTF-16, save it as UTF-8");
    if (!has_dockerfile && (recipe->n_args > 0 || *recipe->target))
        return error_set(err, ERROR_INVALID, "args and target need a dockerfile");
    return 0;
}

static int check_text(const Berth__V1__Recipe *recipe, struct error *err)
{
    if (recipe->n_args > ARGS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d args", ARGS_MAX);
    size_t total = strlen(recipe->start_command) + strlen(recipe->ready_command) +
                   strlen(recipe->target) + strlen(recipe->upload_digest);
    for (size_t i = 0; i < recipe->n_args; i++) {
        const char *name = recipe->args[i]->key;
        if (!*name || strchr(name, '='))
            return error_set(err, ERROR_INVALID, "args: \"%.64s\" is no name for an ARG", name);
        total += strlen(name) + strlen(recipe->args[i]->value);
    }
    if (total > TEXT_MAX)
        return error_set(err, ERROR_INVALID, "args and commands are larger than 64 KiB in all");
    return 0;
}

int recipe_check_tags(char *const *tags, size_t count, struct error *err)
{
    if (count > TAGS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d tags", TAGS_MAX);
    for (size_t i = 0; i < count; i++) {
        size_t length = strspn(tags[i], LOWER_CASE_AND_DIGITS "-_.");
        if (length == 0 || length > TAG_MAX || tags[i][length])
            return error_set(
                err, ERROR_INVALID,
                "\"%.128s\" is no tag: use up to %d lower-case letters, digits, '-', '_' and '.'",
                tags[i], TAG_MAX);
    }
    return 0;
}

int recipe_check(const Berth__V1__Recipe *recipe, struct error *err)
{
    if (!recipe_is_name(recipe->name))
        return error_set(err, ERROR_INVALID,
                         "\"%.128s\" cannot name a template: use up to %d lower-case letters and "
                         "digits, with single '-', '_' or '.' between them",
                         recipe->name, RECIPE_NAME_MAX);
    if (recipe->ready_timeout_seconds > READY_MAX_SECONDS)
        return error_set(err, ERROR_INVALID, "ready_timeout_seconds is at most an hour");
    if (catalog_check_own(recipe->name, err) < 0 || check_source(recipe, err) < 0 ||
        check_text(recipe, err) < 0 || recipe_check_tags(recipe->tags, recipe->n_tags, err) < 0)
        return -1;
    return catalog_check_pool_size(recipe->pool_size, err);
}
