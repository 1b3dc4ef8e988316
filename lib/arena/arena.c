#include "lib/arena/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE 4096

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) char data[];
};

static void *fail(struct arena *arena)
{
    arena->failed = true;
    return NULL;
}

static void *take(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return fail(arena);
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->blocks;
    if (!block || block->capacity - block->used < size) {
        size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        block = malloc(sizeof(*block) + capacity);
        if (!block)
            return fail(arena);
        *block = (struct arena_block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
    }
    void *memory = block->data + block->used;
    block->used += size;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return fail(arena);
    void *memory = take(arena, total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = size < SIZE_MAX ? take(arena, size + 1) : fail(arena);
    if (!copy)
        return NULL;
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return fail(arena);
    char *copy = arena_copy(arena, text, (size_t)length);
    free(text);
    return copy;
}

void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = take(arena, type->sizeof_message);
    if (message)
        type->message_init(message);
    return message;
}

void *arena_messages(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count)
{
    void **messages = arena_alloc(arena, count, sizeof(*messages));
    for (size_t i = 0; messages && i < count; i++) {
        messages[i] = arena_message(arena, type);
        if (!messages[i])
            return NULL;
    }
    return messages;
}

static void *allocate_for_protobuf(void *arena, size_t size)
{
    return take(arena, size);
}

static void keep_for_protobuf(void *arena, void *memory)
{
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                   size_t size)
{
    ProtobufCAllocator allocator = {allocate_for_protobuf, keep_for_protobuf, arena};
    return protobuf_c_message_unpack(type, &allocator, size, data);
}

ProtobufCBinaryData arena_pack(struct arena *arena, const ProtobufCMessage *message)
{
    uint8_t *data = take(arena, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){.len = data ? protobuf_c_message_pack(message, data) : 0,
                                 .data = data};
}

void *arena_clone(struct arena *arena, const ProtobufCMessage *message)
{
    ProtobufCBinaryData packed = arena_pack(arena, message);
    return packed.data ? arena_unpack(arena, message->descriptor, packed.data, packed.len) : NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->failed = false;
}

void arena_wipe(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks; block; block = block->next)
        explicit_bzero(block->data, block->used);
    arena_free(arena);
}
