#include "services/api/http/openapi.h"

#include <ctype.h>
#include <string.h>

#include "berth/v1/api.pb-c.h"
#include "lib/json/protojson.h"
#include "lib/json/schema.h"
#include "lib/rpc/catalog.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/http/router.h"

/* What no proto says: the title, the headers, the errors and the pages that need no key. */
static const char skeleton[] = {
#include "openapi_skeleton.inc"
};

struct writer {
    struct arena arena;
    const struct catalog *catalog;
    struct protojson_schemas schemas;
    /* jansson's setters refuse a NULL object or value, so this gathers every failed allocation. */
    bool failed;
};

static void put(struct writer *writer, json_t *object, const char *key, json_t *value)
{
    writer->failed |= json_object_set_new(object, key, value) < 0;
}

static void push(struct writer *writer, json_t *array, json_t *value)
{
    writer->failed |= json_array_append_new(array, value) < 0;
}

/* The comment on `scope`, or on its `member`, as one paragraph; or NULL. */
static const char *comment_on(struct writer *writer, const char *scope, const char *member)
{
    char name[256];
    text_format(name, sizeof(name), "%s%s%s", scope, member ? "." : "", member ? member : "");
    const struct catalog_symbol *symbol = catalog_symbol(writer->catalog, name);
    char *text = symbol && *symbol->comment ? arena_strdup(&writer->arena, symbol->comment) : NULL;
    if (!text)
        return NULL;
    char *end = text;
    for (const char *at = text; *at; at++) {
        if (*at != '\n')
            *end++ = *at;
    }
    *end = '\0';
    return text_trim(text);
}

static const char *describe(void *writer, const ProtobufCMessageDescriptor *type,
                            const ProtobufCFieldDescriptor *field)
{
    return comment_on(writer, type->name, field ? field->name : NULL);
}

static bool is_in_path(const struct native_route *route, const char *field)
{
    char marker[128];
    text_format(marker, sizeof(marker), "{%s}", field);
    return strstr(route->path, marker) != NULL;
}

/* A JSON body is the request, but for the fields that the path gives. */
static bool has_json_body(const struct native_route *route)
{
    return route_has_body(route) && route->kind != ROUTE_UPLOAD;
}

static bool is_in_query(const struct native_route *route, const ProtobufCFieldDescriptor *field)
{
    if (route->kind == ROUTE_UPLOAD || route->kind == ROUTE_INPUT)
        return !text_equal(field->name, "data");
    return !has_json_body(route) && field->type != PROTOBUF_C_TYPE_MESSAGE;
}

static json_t *parameter(struct writer *writer, const ProtobufCMessageDescriptor *type,
                         const ProtobufCFieldDescriptor *field, bool in_path)
{
    /* A URL can carry any byte, so it has no need of the base64 form. */
    json_t *schema = field->type == PROTOBUF_C_TYPE_BYTES
                         ? json_pack("{ss}", "type", "string")
                         : protojson_field_schema(&writer->schemas, type, field);
    json_object_del(schema, "description");
    return json_pack("{ss ss sb ss* so}", "name", field->name, "in", in_path ? "path" : "query",
                     "required", in_path, "description", describe(writer, type, field), "schema",
                     schema);
}

static json_t *shared(const char *kind, const char *name)
{
    return json_pack("{ss+++}", "$ref", "#/components/", kind, "/", name);
}

/* The calls that are journalled as operations. */
static bool can_be_async(const struct native_route *route)
{
    return route->service == &berth__v1__sandbox_service__descriptor &&
           !text_equal(route->method, "GET") && !text_equal(route->method, "PATCH") &&
           text_after(route->path, "/v1/sandboxes");
}

static json_t *parameters(struct writer *writer, const struct native_route *route,
                          const ProtobufCMessageDescriptor *type)
{
    json_t *list = json_array();
    for (const ProtobufCFieldDescriptor *at = type->fields; at < type->fields + type->n_fields;
         at++) {
        if (is_in_path(route, at->name) || is_in_query(route, at))
            push(writer, list, parameter(writer, type, at, is_in_path(route, at->name)));
    }
    push(writer, list, shared("parameters", "Berth-Project"));
    if (!text_equal(route->method, "GET"))
        push(writer, list, shared("parameters", "Idempotency-Key"));
    if (can_be_async(route))
        push(writer, list, shared("parameters", "Prefer"));
    if (route->kind == ROUTE_EVENTS)
        push(writer, list, shared("parameters", "Last-Event-ID"));
    return list;
}

static json_t *raw_bytes(void)
{
    return json_pack("{s{ss ss}}", "schema", "type", "string", "format", "binary");
}

static json_t *holding(struct writer *writer, const ProtobufCMessageDescriptor *type)
{
    return json_pack("{so}", "schema", protojson_message_schema(&writer->schemas, type));
}

static void add_body(struct writer *writer, const struct native_route *route,
                     const ProtobufCMessageDescriptor *type, json_t *operation)
{
    json_auto_t *properties = json_object();
    for (unsigned i = 0; has_json_body(route) && i < type->n_fields; i++) {
        if (!is_in_path(route, type->fields[i].name))
            put(writer, properties, type->fields[i].name,
                protojson_field_schema(&writer->schemas, type, &type->fields[i]));
    }

    json_auto_t *content = json_object();
    if (json_object_size(properties) > 0)
        put(writer, content, "application/json",
            json_pack("{s{ss ss ss* sO sb}}", "schema", "title", type->short_name, "type", "object",
                      "description", describe(writer, type, NULL), "properties", properties,
                      "additionalProperties", false));
    if (route->kind == ROUTE_UPLOAD || route->kind == ROUTE_INPUT)
        put(writer, content, "application/octet-stream", raw_bytes());
    if (json_object_size(content) > 0)
        put(writer, operation, "requestBody", json_pack("{sO}", "content", content));
}

static json_t *responses(struct writer *writer, const struct native_route *route)
{
    const ProtobufCMessageDescriptor *type = route_describe(route, route->call)->output;
    const char *events_call = route->kind == ROUTE_EVENTS ? route->call : route->events_call;
    if (route->kind == ROUTE_TUNNEL)
        return json_pack("{s{ss} so}", "101", "description", "The connection is now the port's.",
                         "default", shared("responses", "Error"));
    json_t *content = json_object();
    if (route->kind == ROUTE_DOWNLOAD) {
        put(writer, content, "application/octet-stream", raw_bytes());
        put(writer, content, "application/x-tar", raw_bytes());
    } else if (route->kind != ROUTE_EVENTS) {
        put(writer, content, "application/json", holding(writer, type));
    }
    if (events_call)
        put(writer, content, "text/event-stream",
            holding(writer, route_describe(route, events_call)->output));

    const char *meaning =
        events_call ? "Success. For text/event-stream, the schema is of each event's data."
                    : "Success.";
    json_t *all = json_pack("{s{ss so}}", route->kind == ROUTE_CREATE ? "201" : "200",
                            "description", meaning, "content", content);
    if (can_be_async(route))
        put(writer, all, "202", shared("responses", "Accepted"));
    put(writer, all, "default", shared("responses", "Error"));
    return all;
}

static json_t *operation(struct writer *writer, const struct native_route *route)
{
    const ProtobufCMessageDescriptor *type = route_describe(route, route->call)->input;
    const char *description = comment_on(writer, route->service->name, route->call);
    if (route->events_call) {
        const char *other = comment_on(writer, route->service->name, route->events_call);
        description = arena_printf(&writer->arena, "%s\n\nWith `Accept: text/event-stream`: %s",
                                   description ? description : "", other ? other : "events.");
    }
    json_t *result =
        json_pack("{ss s[s] ss* so so}", "operationId", route->call, "tags",
                  route->service->short_name, "description", description, "parameters",
                  parameters(writer, route, type), "responses", responses(writer, route));
    add_body(writer, route, type, result);
    return result;
}

static int check_route(const struct native_route *route, struct error *err)
{
    const ProtobufCMethodDescriptor *call = route_describe(route, route->call);
    if (!call || (route->events_call && !route_describe(route, route->events_call)))
        return error_set(err, ERROR_INTERNAL, "%s names an unknown call", route->path);

    /* A route's own pattern matches it, and so lists its parameters. */
    struct route_match match;
    if (!router_match(route->method, route->path, &match) || match.route != route)
        return error_set(err, ERROR_INTERNAL, "%s is hidden by an earlier route", route->path);
    for (size_t i = 0; i < match.parameter_count; i++) {
        if (!protobuf_c_message_descriptor_get_field_by_name(call->input, match.parameters[i].name))
            return error_set(err, ERROR_INTERNAL, "%s names an unknown field", route->path);
    }
    return 0;
}

static void add_route(struct writer *writer, const struct native_route *route, json_t *paths)
{
    if (!json_object_get(paths, route->path))
        put(writer, paths, route->path, json_object());
    char method[16];
    TEXT_COPY(method, route->method);
    for (char *at = method; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    put(writer, json_object_get(paths, route->path), method, operation(writer, route));
}

static void drop_writer(struct writer *writer)
{
    arena_free(&writer->arena);
}

int openapi_write(struct buffer *out, struct error *err)
{
    AUTO(drop_writer) struct writer writer = {0};
    json_auto_t *document = protojson_parse(skeleton, sizeof(skeleton), err);
    if (!document || catalog_load(&writer.arena, &writer.catalog, err) < 0)
        return -1;
    writer.schemas = (struct protojson_schemas){
        json_object_get(json_object_get(document, "components"), "schemas"), describe, &writer};
    put(&writer, json_object_get(document, "info"), "version", json_string(BERTH_VERSION));
    /* The skeleton refers to these two. */
    json_decref(protojson_message_schema(&writer.schemas, &berth__v1__error__descriptor));
    json_decref(protojson_message_schema(&writer.schemas, &berth__v1__operation__descriptor));

    for (const struct native_route *route = routes; route->method; route++) {
        if (check_route(route, err) < 0)
            return -1;
        add_route(&writer, route, json_object_get(document, "paths"));
    }
    if (writer.failed || writer.arena.failed)
        return error_no_memory(err);
    return protojson_write_value(document, out, err);
}
