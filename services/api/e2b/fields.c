#include "services/api/e2b/fields.h"

#include "lib/text/text.h"

#define COUNT_MAX (1LL << 40) /* so that mebibytes can become bytes */
#define PLACE_SIZE 256

static const char *const expected[] = {
    [E2B_TEXT] = "a string",
    [E2B_FLAG] = "true or false",
    [E2B_COUNT] = "a whole number, from 0 to 2^40",
    [E2B_TEXTS] = "a list of strings",
    [E2B_TEXT_MAP] = "an object of strings",
    [E2B_OBJECT] = "an object",
    [E2B_OBJECTS] = "a list of objects",
};

static bool is_text(const json_t *value)
{
    return json_is_string(value) &&
           text_is_plain(json_string_value(value), json_string_length(value));
}

static bool has_kind(json_t *value, const struct e2b_field *field)
{
    size_t index;
    const char *key;
    json_t *item;
    switch (field->kind) {
    case E2B_TEXT:
        return is_text(value);
    case E2B_FLAG:
        return json_is_boolean(value);
    case E2B_COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0 &&
               json_integer_value(value) <= COUNT_MAX;
    case E2B_TEXTS:
    case E2B_OBJECTS:
        json_array_foreach (value, index, item) {
            if (field->kind == E2B_TEXTS ? !is_text(item) : !json_is_object(item))
                return false;
        }
        return json_is_array(value);
    case E2B_TEXT_MAP:
        json_object_foreach (value, key, item) {
            if (!is_text(item))
                return false;
        }
        return json_is_object(value);
    case E2B_OBJECT:
        return json_is_object(value);
    default:
        return json_is_false(value) || (json_is_array(value) && json_array_size(value) == 0) ||
               (json_is_object(value) && json_object_size(value) == 0);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the tables of fields
static int check_field(json_t *value, const struct e2b_field *field, const char *place,
                       struct error *err)
{
    if (!has_kind(value, field))
        return field->kind == E2B_REFUSED
                   ? error_set(err, ERROR_UNSUPPORTED, "Berth does not support %s%s: %s", place,
                               field->name, field->why)
                   : error_set(err, ERROR_INVALID, "%s%s must be %s", place, field->name,
                               expected[field->kind]);
    if (!field->fields)
        return 0;

    char inner[PLACE_SIZE];
    text_format(inner, sizeof(inner), "%s%s.", place, field->name);
    if (field->kind == E2B_OBJECT)
        return e2b_check_fields(value, field->fields, inner, err);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (e2b_check_fields(json_array_get(value, i), field->fields, inner, err) < 0)
            return -1;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
int e2b_check_fields(json_t *object, const struct e2b_field *fields, const char *place,
                     struct error *err)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, name, value) {
        const struct e2b_field *field = fields;
        while (field->name && !text_equal(field->name, name))
            field++;
        if (json_is_null(value))
            json_object_del(object, name);
        else if (!field->name)
            return error_set(err, ERROR_UNSUPPORTED, "Berth does not know the option %s%.64s",
                             place, name);
        else if (check_field(value, field, place, err) < 0)
            return -1;
    }
    for (const struct e2b_field *field = fields; field->name; field++) {
        if (field->required && !json_object_get(object, field->name))
            return error_set(err, ERROR_INVALID, "%s%s is required", place, field->name);
    }
    return 0;
}

bool e2b_flag(const json_t *object, const char *name, bool fallback)
{
    const json_t *value = json_object_get(object, name);
    return value ? json_is_true(value) : fallback;
}

json_int_t e2b_count(const json_t *object, const char *name, json_int_t fallback)
{
    const json_t *value = json_object_get(object, name);
    return value ? json_integer_value(value) : fallback;
}
