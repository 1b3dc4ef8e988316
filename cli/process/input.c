#include "cli/process/input.h"

#include <errno.h>
#include <poll.h>

#include "cli/client/api.h"
#include "lib/sys/cleanup.h"

/* JSON may take six bytes for one, and a body is at most 1 MiB. */
#define PIECE_SIZE (128 * 1024UL)
/* The command's own arguments share its body. */
#define FIRST_PIECE_SIZE (16 * 1024UL)

/* Appends to `piece` whatever input is ready. Returns 1 at its end, and otherwise 0 or -1. */
static int read_ready(ProtobufCBinaryData *piece, size_t capacity, struct error *err)
{
    struct pollfd watch = {.fd = STDIN_FILENO, .events = POLLIN};
    while (piece->len < capacity && poll(&watch, 1, 0) > 0) {
        ssize_t count = read(STDIN_FILENO, piece->data + piece->len, capacity - piece->len);
        if (count > 0)
            piece->len += (size_t)count;
        /* EIO is a terminal that hung up or is another job's, and nohup leaves an EBADF. */
        else if (count == 0 || errno == EIO || errno == EBADF)
            return 1;
        else if (errno != EAGAIN && errno != EINTR)
            return error_errno(err, errno, "read standard input");
    }
    return 0;
}

int input_take_ready(Berth__V1__Command *command, struct arena *arena, struct error *err)
{
    command->open_stdin = true;
    if (command->terminal)
        return 0;
    command->stdin.data = arena_alloc(arena, FIRST_PIECE_SIZE, 1);
    if (!command->stdin.data)
        return error_no_memory(err);
    int ended = read_ready(&command->stdin, FIRST_PIECE_SIZE, err);
    command->open_stdin = !ended;
    return ended < 0 ? -1 : 0;
}

/* The command has ended or closed its input, or the session is over. */
static bool is_unwanted(const struct error *err)
{
    return err->kind == ERROR_PRECONDITION || err->kind == ERROR_NOT_FOUND ||
           err->kind == ERROR_CANCELLED;
}

static int send_pieces(struct api *api, Berth__V1__WriteStdinRequest *request, int stop_fd,
                       struct error *err)
{
    const struct api_request piece = {.route = "POST /sandboxes/{sandbox_id}/processes/{pid}:stdin",
                                      .message = &request->base,
                                      .keyless = true};
    while (!request->close) {
        struct pollfd watch[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                 {.fd = stop_fd, .events = POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(watch, COUNT_OF(watch), -1)) < 0)
            return error_errno(err, errno, "wait for standard input");
        if (watch[1].revents)
            return 0;

        request->offset += request->data.len;
        request->data.len = 0;
        int ended = read_ready(&request->data, PIECE_SIZE, err);
        if (ended < 0)
            return -1;
        request->close = ended;
        if (!ended && request->data.len == 0)
            continue;
        json_auto_t *reply = api_send(api, &piece, err);
        if (!reply)
            return is_unwanted(err) ? 0 : error_wrap(err, "pass on standard input");
    }
    return 0;
}

int input_forward(const Berth__V1__Command *command, uint32_t pid, int stop_fd, struct error *err)
{
    AUTO(drop_memory) uint8_t *piece = malloc(PIECE_SIZE);
    struct api *api;
    if (!piece)
        return error_no_memory(err);
    if (api_open(&api, err) < 0)
        return -1;
    struct api_limits *limits = api_limits(api);
    limits->first_retry_ms = limits->busy_retry_ms = limits->lost_retry_ms;
    limits->cancel_fd = stop_fd;

    /* With its offset, a piece that is sent twice is taken once. */
    Berth__V1__WriteStdinRequest request = BERTH__V1__WRITE_STDIN_REQUEST__INIT;
    request.sandbox_id = command->sandbox_id;
    request.pid = pid;
    request.data.data = piece;
    request.offset_choice_case = BERTH__V1__WRITE_STDIN_REQUEST__OFFSET_CHOICE_OFFSET;
    request.offset = command->stdin.len;
    int result = send_pieces(api, &request, stop_fd, err);
    api_close(api);
    return result;
}
