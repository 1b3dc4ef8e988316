#include "cli/build_input.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/copy/pack.h"
#include "cli/dockerignore.h"
#include "cli/library.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define PIECE_SIZE (128 * 1024)
#define DOCKERFILE_MAX (256 * KIB)

#define LIBCRYPTO_CALLS(X)                                                                         \
    X(EVP_DigestFinal_ex)                                                                          \
    X(EVP_DigestInit_ex)                                                                           \
    X(EVP_DigestUpdate)                                                                            \
    X(EVP_MD_CTX_free)                                                                             \
    X(EVP_MD_CTX_new)                                                                              \
    X(EVP_sha256)

struct hasher {
    struct {
        LIBCRYPTO_CALLS(LIBRARY_POINTER)
    } lib;
    EVP_MD_CTX *context;
};

static int stream(const struct build_input *input, pack_sink sink, void *context, struct error *err)
{
    if (input->ignore)
        return pack_folder(input->path, NULL, input->ignore, sink, context, err);
    AUTO(drop_fd) int fd = open(input->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "read %s", input->path);
    char piece[PIECE_SIZE];
    for (ssize_t size = PIECE_SIZE; size == PIECE_SIZE;) {
        size = io_read_full(fd, piece, sizeof(piece), CLOCK_NEVER, err);
        if (size < 0)
            return error_wrap(err, "%s", input->path);
        if (sink(context, piece, (size_t)size, err) < 0)
            return -1;
    }
    return 0;
}

static void drop_hasher(struct hasher *hasher)
{
    if (hasher->context)
        hasher->lib.EVP_MD_CTX_free(hasher->context);
}

static int hash_piece(void *context, const void *data, size_t size, struct error *err)
{
    const struct hasher *hasher = context;
    if (!hasher->lib.EVP_DigestUpdate(hasher->context, data, size))
        return error_set(err, ERROR_INTERNAL, "SHA-256 failed");
    return 0;
}

static int announce(struct build_input *input, Berth__V1__Recipe *recipe, struct error *err)
{
    static const char *const names[] = {LIBCRYPTO_CALLS(LIBRARY_NAME) NULL};
    AUTO(drop_hasher) struct hasher hasher = {0};
    if (library_load("libcrypto.so.3", names, &hasher.lib, err) < 0)
        return -1;
    hasher.context = hasher.lib.EVP_MD_CTX_new();
    if (!hasher.context ||
        !hasher.lib.EVP_DigestInit_ex(hasher.context, hasher.lib.EVP_sha256(), NULL))
        return error_no_memory(err);
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (stream(input, hash_piece, &hasher, err) < 0)
        return -1;
    if (!hasher.lib.EVP_DigestFinal_ex(hasher.context, hash, NULL))
        return error_set(err, ERROR_INTERNAL, "SHA-256 failed");
    hex_encode(hash, sizeof(hash), input->digest);
    recipe->upload = true;
    recipe->upload_digest = input->digest;
    return 0;
}

int build_input_image(char *image, struct build_input *input, Berth__V1__Recipe *recipe,
                      struct error *err)
{
    const char *named = text_after(image, "oci-archive:");
    named = named ? named : text_after(image, "docker-archive:");
    input->path = named ? named : image;
    struct stat info;
    int failure = stat(input->path, &info) < 0 ? errno : 0;
    if (!failure && S_ISREG(info.st_mode))
        return announce(input, recipe, err);

    const char *suffix = strrchr(image, '.');
    if (named || *image == '/' || *image == '.' || (suffix && text_equal(suffix, ".tar")))
        return failure ? error_errno(err, failure, "read %s", input->path)
                       : error_set(err, ERROR_INVALID, "%s is not a file", input->path);
    const char *reference = text_after(image, "docker://");
    recipe->image = reference ? (char *)reference : image;
    return 0;
}

/* A file beside the Dockerfile, and named after it, comes before the folder's. */
static int find_ignored(const char *dockerfile, struct arena *arena, struct build_input *input,
                        Berth__V1__Recipe *recipe, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s.dockerignore", dockerfile) < 0)
        return -1;
    if (access(path, F_OK) < 0)
        return dockerignore_read(input->path, arena, &input->ignore, err);
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, DOCKERFILE_MAX, &text, err) < 0)
        return -1;
    char *patterns = arena_strdup(arena, text.size ? text.data : "\n");
    if (!patterns)
        return error_no_memory(err);
    recipe->dockerignore = (ProtobufCBinaryData){strlen(patterns), (uint8_t *)patterns};
    return dockerignore_parse(patterns, arena, &input->ignore, err);
}

int build_input_folder(const char *folder, const char *dockerfile, struct arena *arena,
                       struct build_input *input, Berth__V1__Recipe *recipe, struct error *err)
{
    struct stat info;
    if (stat(folder, &info) < 0)
        return error_errno(err, errno, "read %s", folder);
    if (!S_ISDIR(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a folder", folder);
    char usual[PATH_MAX];
    AUTO(buffer_free) struct buffer text = {0};
    if (file_path(usual, err, "%s/Dockerfile", folder) < 0 ||
        file_read(dockerfile ? dockerfile : usual, DOCKERFILE_MAX, &text, err) < 0)
        return -1;
    if (text.size == 0)
        return error_set(err, ERROR_INVALID, "%s is empty", dockerfile ? dockerfile : usual);
    recipe->dockerfile = (ProtobufCBinaryData){text.size, arena_copy(arena, text.data, text.size)};
    if (!recipe->dockerfile.data)
        return error_no_memory(err);
    *input = (struct build_input){.path = folder};
    if (find_ignored(dockerfile ? dockerfile : usual, arena, input, recipe, err) < 0)
        return -1;
    return announce(input, recipe, err);
}

static int send_piece(void *api, const void *data, size_t size, struct error *err)
{
    return api_upload(api, data, size, err);
}

int build_input_send(struct api *api, void *input, struct error *err)
{
    return stream(input, send_piece, api, err);
}
