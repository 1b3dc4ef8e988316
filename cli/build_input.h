#pragma once

#include "berth/v1/template.pb-c.h"
#include "cli/client/api.h"
#include "lib/arena/arena.h"

/* The local files that a build needs: a Dockerfile's context, or an image's archive. */
struct build_input {
    const char *path;
    struct dockerignore *ignore; /* NULL unless it is a folder */
    char digest[65];
};

/* Each sets the recipe's source, which then borrows from `input` and the arguments. */

/* `image` is an archive if it is a file or reads as a path, and otherwise a registry's reference.
 */
int build_input_image(char *image, struct build_input *input, Berth__V1__Recipe *recipe,
                      struct error *err);

/* `dockerfile` may be NULL. */
int build_input_folder(const char *folder, const char *dockerfile, struct arena *arena,
                       struct build_input *input, Berth__V1__Recipe *recipe, struct error *err);

/* For api_request.upload, with the input as its context. */
int build_input_send(struct api *api, void *input, struct error *err);
