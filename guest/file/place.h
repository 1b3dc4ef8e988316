#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "berth/v1/file.pb-c.h"
#include "guest/account/account.h"
#include "guest/file/details.h"
#include "guest/server/call.h"

/* The path that a file call is about. While one is open the thread acts as the call's user, so the
 * kernel checks that user's permissions and makes it the owner of what is new. */
struct place {
    /* As in the request. */
    bool elevated;
    bool details;

    struct call *call;
    struct account account;
    const char *path; /* absolute, with no slash at its end */
    bool open;
    int outer_root_fd; /* -1 unless the thread is confined to the agent's file root */
    struct owner_names names;
};

/* Fills a place that has at most its first two fields set. */
int place_open(struct place *place, struct call *call, ProtobufCBinaryData path, const char *user,
               struct error *err);

/* Suits AUTO. */
void place_close(struct place *place);

/* Another of the request's paths, resolved in the same way, or NULL. */
const char *place_resolve(const struct place *place, ProtobufCBinaryData path, const char *field,
                          struct error *err);

/* The folder that holds `path`, in the call's arena, or NULL. */
const char *place_parent(const struct place *place, const char *path, struct error *err);

/* Makes a folder and its parents, if missing. */
int place_make_folders(const char *path, struct error *err);

/* Reads permission bits in octal. Empty text leaves `*out` alone. */
int place_parse_mode(const char *text, mode_t *out, struct error *err);

/* A description in the call's arena, or NULL. */
Berth__V1__FileInfo *place_describe(struct place *place, const char *path,
                                    const struct stat *status, struct error *err);

/* Replies with a description of what is at `path`. */
int place_reply(struct place *place, const char *path, struct error *err);

/* Like error_errno(), but with the kind that suits a path which the caller chose. */
#define place_fail(err, ...)                                                                       \
    (error_record_errno(err, __VA_ARGS__), place_blame(err), error_result())

/* Gives that kind to an error that has an errno. */
void place_blame(struct error *err);
