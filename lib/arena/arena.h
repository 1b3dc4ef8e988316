#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stddef.h>

/* Memory that is freed all at once: what one call, or one message of a stream, needs. Zero is an
 * empty arena. Use from one thread at a time.
 *
 * A failed allocation returns NULL and sets `failed`. lib/rpc sends no reply from a failed arena,
 * so a string that is only stored in a reply needs no check of its own. */
struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Zeroed memory for `count` items. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);

/* A copy with a NUL after it. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* An initialised, empty message. */
void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type);

/* An array of `count` pointers to such messages, for a repeated field. */
void *arena_messages(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count);

/* The message that `data` holds, or NULL if it is malformed. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                   size_t size);

/* The message's wire form; `data` is NULL on failure. */
ProtobufCBinaryData arena_pack(struct arena *arena, const ProtobufCMessage *message);

/* A deep copy of the message, or NULL. */
void *arena_clone(struct arena *arena, const ProtobufCMessage *message);

/* Leaves an empty arena. Suits AUTO. */
void arena_free(struct arena *arena);

/* As arena_free(), but first overwrites the memory: for an arena that held keys or secrets. */
void arena_wipe(struct arena *arena);
