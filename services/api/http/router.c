#include "services/api/http/router.h"

#include <string.h>

#include "lib/text/buffer.h"
#include "lib/text/text.h"

static bool match_path(const struct native_route *route, const char *path, struct route_match *out)
{
    out->route = route;
    out->parameter_count = 0;
    for (const char *pattern = route->path; *pattern; pattern++) {
        if (*pattern != '{') {
            if (*pattern != *path++)
                return false;
            continue;
        }
        size_t name_length = strcspn(pattern + 1, "}"), length = strcspn(path, "/:");
        if (length == 0 || out->parameter_count == ROUTE_PARAMETERS_MAX)
            return false;
        struct route_parameter *parameter = &out->parameters[out->parameter_count++];
        text_format(parameter->name, sizeof(parameter->name), "%.*s", (int)name_length,
                    pattern + 1);
        parameter->value = path;
        parameter->length = length;
        path += length;
        pattern += name_length + 1;
    }
    return !*path || text_equal(path, "/");
}

bool router_match(const char *method, const char *path, struct route_match *out)
{
    for (const struct native_route *route = routes; route->method; route++) {
        if (text_equal(route->method, method) && match_path(route, path, out))
            return true;
    }
    return false;
}

void router_allowed_methods(const char *path, struct buffer *out)
{
    for (const struct native_route *route = routes; route->method; route++) {
        struct route_match match;
        if (match_path(route, path, &match))
            buffer_printf(out, "%s%s%s", out->size ? ", " : "", route->method,
                          text_equal(route->method, "GET") ? ", HEAD" : "");
    }
}

bool route_has_body(const struct native_route *route)
{
    return !text_equal(route->method, "GET") && !text_equal(route->method, "DELETE");
}

const ProtobufCMethodDescriptor *route_describe(const struct native_route *route, const char *call)
{
    return protobuf_c_service_descriptor_get_method_by_name(route->service, call);
}
