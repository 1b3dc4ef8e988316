#include "lib/rpc/catalog.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

static const uint8_t descriptor_set[] = {
#include "descriptor_set.inc"
};

struct catalog {
    const Google__Protobuf__FileDescriptorSet *set;
    struct catalog_symbol *symbols;
    size_t symbol_count;
};

/* protoc locates each declaration by a path: pairs of a field number in descriptor.proto and an
 * index, leading down from the file. Each step is to a message that has a `name`. */
static const ProtobufCMessage *step_down(const ProtobufCMessage *from, const int32_t pair[2])
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(from->descriptor, (unsigned)pair[0]);
    if (!field || field->label != PROTOBUF_C_LABEL_REPEATED ||
        field->type != PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    const char *base = (const char *)from;
    if ((size_t)pair[1] >= *(const size_t *)(base + field->quantifier_offset))
        return NULL;
    return (*(const ProtobufCMessage *const *const *)(base + field->offset))[pair[1]];
}

/* The full name of what a location points at, or NULL if it is not a declaration. */
static const char *name_at(struct arena *arena, const Google__Protobuf__FileDescriptorProto *file,
                           const Google__Protobuf__SourceCodeInfo__Location *location)
{
    if (location->n_path == 0 || location->n_path % 2 != 0)
        return NULL;
    const ProtobufCMessage *at = &file->base;
    const char *scope = file->package, *name = NULL;
    for (size_t i = 0; i < location->n_path; i += 2) {
        at = step_down(at, location->path + i);
        const ProtobufCFieldDescriptor *field =
            at ? protobuf_c_message_descriptor_get_field_by_name(at->descriptor, "name") : NULL;
        if (!field || field->type != PROTOBUF_C_TYPE_STRING)
            return NULL;
        name = arena_printf(arena, "%s.%s", scope,
                            *(const char *const *)((const char *)at + field->offset));
        if (!name)
            return NULL;
        /* An enum's values are named as its siblings. */
        if (at->descriptor != &google__protobuf__enum_descriptor_proto__descriptor)
            scope = name;
    }
    return name;
}

static int compare_symbols(const void *a, const void *b)
{
    return strcmp(((const struct catalog_symbol *)a)->name,
                  ((const struct catalog_symbol *)b)->name);
}

int catalog_load(struct arena *arena, const struct catalog **out, struct error *err)
{
    struct catalog *catalog = arena_alloc(arena, 1, sizeof(*catalog));
    const Google__Protobuf__FileDescriptorSet *set =
        arena_unpack(arena, &google__protobuf__file_descriptor_set__descriptor, descriptor_set,
                     sizeof(descriptor_set));
    if (!catalog || !set)
        return error_no_memory(err);

    size_t capacity = 0;
    for (size_t i = 0; i < set->n_file; i++)
        capacity += set->file[i]->source_code_info->n_location;
    catalog->set = set;
    catalog->symbols = arena_alloc(arena, capacity, sizeof(*catalog->symbols));
    if (!catalog->symbols)
        return error_no_memory(err);

    for (size_t i = 0; i < set->n_file; i++) {
        const Google__Protobuf__SourceCodeInfo *source = set->file[i]->source_code_info;
        for (size_t j = 0; j < source->n_location; j++) {
            const char *name = name_at(arena, set->file[i], source->location[j]);
            const char *comment = source->location[j]->leading_comments;
            if (name)
                catalog->symbols[catalog->symbol_count++] =
                    (struct catalog_symbol){name, set->file[i], comment ? comment : ""};
        }
    }
    if (arena->failed)
        return error_no_memory(err);
    qsort(catalog->symbols, catalog->symbol_count, sizeof(*catalog->symbols), compare_symbols);
    *out = catalog;
    return 0;
}

const Google__Protobuf__FileDescriptorProto *catalog_file(const struct catalog *catalog,
                                                          const char *name)
{
    for (size_t i = 0; i < catalog->set->n_file; i++) {
        if (text_equal(catalog->set->file[i]->name, name))
            return catalog->set->file[i];
    }
    return NULL;
}

const struct catalog_symbol *catalog_symbol(const struct catalog *catalog, const char *name)
{
    const struct catalog_symbol wanted = {.name = name};
    return bsearch(&wanted, catalog->symbols, catalog->symbol_count, sizeof(wanted),
                   compare_symbols);
}
