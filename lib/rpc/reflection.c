#include "lib/rpc/call.h"
#include "lib/rpc/catalog.h"
#include "lib/rpc/standard.h"
#include "lib/sys/cleanup.h"
#include "standard/reflection_v1.pb-c.h"
#include "standard/reflection_v1alpha.pb-c.h"

typedef Google__Protobuf__FileDescriptorProto File;
typedef Grpc__Reflection__V1__ServerReflectionRequest Question;
typedef Grpc__Reflection__V1__ServerReflectionResponse Answer;

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

/* The most files in one answer. A client asks by name for any import that it still lacks. */
#define FILES_MAX 64

static int list_services(const struct rpc_call *call, struct arena *arena, Answer *answer,
                         struct error *err)
{
    const struct rpc_service *const *services = server_services(call);
    size_t count = 0;
    while (services[count])
        count++;

    Grpc__Reflection__V1__ListServiceResponse *list =
        arena_message(arena, &grpc__reflection__v1__list_service_response__descriptor);
    Grpc__Reflection__V1__ServiceResponse **entries =
        arena_messages(arena, &grpc__reflection__v1__service_response__descriptor, count);
    if (!list || !entries)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        entries[i]->name = arena_strdup(arena, services[i]->descriptor->name);
    list->service = entries;
    list->n_service = count;
    answer->message_response_case = GIVES(LIST_SERVICES_RESPONSE);
    answer->list_services_response = list;
    return 0;
}

/* Follows `files[0]` with all that it imports, directly or not. Returns how many that makes. */
static size_t add_imports(const struct catalog *catalog, const File *files[FILES_MAX])
{
    size_t count = 1;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < files[i]->n_dependency && count < FILES_MAX; j++) {
            const File *import = catalog_file(catalog, files[i]->dependency[j]);
            size_t known = 0;
            while (known < count && files[known] != import)
                known++;
            if (import && known == count)
                files[count++] = import;
        }
    }
    return count;
}

static int give_file(const struct catalog *catalog, const File *file, struct arena *arena,
                     Answer *answer, struct error *err)
{
    const File *files[FILES_MAX] = {file};
    size_t count = add_imports(catalog, files);
    Grpc__Reflection__V1__FileDescriptorResponse *given =
        arena_message(arena, &grpc__reflection__v1__file_descriptor_response__descriptor);
    ProtobufCBinaryData *packed = arena_alloc(arena, count, sizeof(*packed));
    if (!given || !packed)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        packed[i] = arena_pack(arena, &files[i]->base);
    given->file_descriptor_proto = packed;
    given->n_file_descriptor_proto = count;
    answer->message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
    answer->file_descriptor_response = given;
    return 0;
}

/* No proto here is extended, so the list is empty. */
static int list_extensions(char *type, struct arena *arena, Answer *answer, struct error *err)
{
    Grpc__Reflection__V1__ExtensionNumberResponse *list =
        arena_message(arena, &grpc__reflection__v1__extension_number_response__descriptor);
    if (!list)
        return error_no_memory(err);
    list->base_type_name = type;
    answer->message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
    answer->all_extension_numbers_response = list;
    return 0;
}

static int not_found(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "%.200s is not known here", name);
}

static int look_up(const struct rpc_call *call, const struct catalog *catalog,
                   const Question *question, struct arena *arena, Answer *answer, struct error *err)
{
    switch (question->message_request_case) {
    case ASKS(LIST_SERVICES):
        return list_services(call, arena, answer, err);
    case ASKS(FILE_BY_FILENAME): {
        const File *file = catalog_file(catalog, question->file_by_filename);
        return file ? give_file(catalog, file, arena, answer, err)
                    : not_found(question->file_by_filename, err);
    }
    case ASKS(FILE_CONTAINING_SYMBOL): {
        const struct catalog_symbol *symbol =
            catalog_symbol(catalog, question->file_containing_symbol);
        return symbol ? give_file(catalog, symbol->file, arena, answer, err)
                      : not_found(question->file_containing_symbol, err);
    }
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
        return catalog_symbol(catalog, question->all_extension_numbers_of_type)
                   ? list_extensions(question->all_extension_numbers_of_type, arena, answer, err)
                   : not_found(question->all_extension_numbers_of_type, err);
    case ASKS(FILE_CONTAINING_EXTENSION):
        return not_found("that extension", err);
    default:
        return error_set(err, ERROR_INVALID, "the request asks for nothing");
    }
}

/* A question that fails gets an answer that says so, and the stream goes on. */
static int reply_to(struct rpc_call *call, const struct catalog *catalog, Question *question,
                    struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Answer answer = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
    answer.valid_host = question->host;
    answer.original_request = question;

    Grpc__Reflection__V1__ErrorResponse refusal = GRPC__REFLECTION__V1__ERROR_RESPONSE__INIT;
    struct error failure;
    if (look_up(call, catalog, question, &arena, &answer, &failure) < 0) {
        refusal.error_code = (int32_t)failure.kind;
        refusal.error_message = failure.message;
        answer.message_response_case = GIVES(ERROR_RESPONSE);
        answer.error_response = &refusal;
    }
    return arena.failed ? error_no_memory(err) : rpc_call_send(call, &answer.base, err);
}

static int reflect(struct rpc_call *call, struct error *err)
{
    /* The two versions are the same on the wire, so both are read and written as v1. */
    call->descriptor = &grpc__reflection__v1__server_reflection__descriptor.methods[0];

    const struct catalog *catalog;
    if (catalog_load(rpc_call_arena(call), &catalog, err) < 0)
        return -1;
    Question *question;
    int received;
    while ((received = rpc_call_receive(call, &question, err)) > 0) {
        if (reply_to(call, catalog, question, err) < 0)
            return -1;
    }
    return received;
}

static const struct rpc_method methods[] = {RPC_STREAM("ServerReflectionInfo", reflect), {0}};

const struct rpc_service reflection_service = {
    .descriptor = &grpc__reflection__v1__server_reflection__descriptor, .methods = methods};

const struct rpc_service reflection_v1alpha_service = {
    .descriptor = &grpc__reflection__v1alpha__server_reflection__descriptor, .methods = methods};
