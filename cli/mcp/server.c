#include "cli/mcp/server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "cli/mcp/line.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/sys/thread.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define JOBS_MAX 32
#define READ_SIZE (64 * KIB)

enum rpc_failure {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    INTERNAL_ERROR = -32603,
};

/* Newest first. Tools on standard input are the same in all of them. */
static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

/* A tool that is running. */
struct job {
    struct server *server;
    const struct tool *tool;
    json_t *id; /* NULL in a free slot */
    json_t *arguments;
    int cancel_fd;
    bool cancelled; /* by the client, who then wants no response */
};

struct server {
    struct workspace *workspace;
    const char *instructions;
    pthread_mutex_t output_mutex;

    pthread_mutex_t mutex;
    pthread_cond_t job_ended;
    struct job jobs[JOBS_MAX];
};

/* Takes `value`. A client that has stopped reading ends the input too, so a failure is dropped. */
static void respond(struct server *server, json_t *id, const char *kind, json_t *value)
{
    json_auto_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, kind, value);
    AUTO(buffer_free) struct buffer line = {0};
    struct error ignored;
    if (protojson_write_value(message, &line, &ignored) < 0)
        return;
    buffer_append_text(&line, "\n");
    LOCKED(&server->output_mutex);
    (void)io_write_all(STDOUT_FILENO, line.data, line.size, CLOCK_NEVER, &ignored);
}

static void refuse(struct server *server, json_t *id, enum rpc_failure code, const char *message)
{
    respond(server, id, "error", json_pack("{si ss}", "code", code, "message", message));
}

/* A tool's failure is a result, so that the model reads it. */
static json_t *use_tool(const struct job *job)
{
    struct tool_call call = {.workspace = job->server->workspace, .arguments = job->arguments};
    struct error err;
    bool failed = api_open(&call.api, &err) < 0;
    if (!failed) {
        api_limits(call.api)->cancel_fd = job->cancel_fd;
        failed = tool_run(job->tool, &call, &err) < 0;
    }
    if (failed)
        text_make_utf8(err.message);
    json_t *result = json_pack("{s[{ss ss} o*] sb}", "content", "type", "text", "text",
                               failed ? err.message : call.text.data ?: "", call.image, "isError",
                               failed);
    api_close(call.api);
    buffer_free(&call.text);
    return result;
}

/* With the mutex held. */
static void free_slot(struct job *job)
{
    json_decref(TAKE(job->id));
    json_decref(TAKE(job->arguments));
    drop_fd(&job->cancel_fd);
    pthread_cond_signal(&job->server->job_ended);
}

static bool is_cancelled(const struct job *job)
{
    LOCKED(&job->server->mutex);
    return job->cancelled;
}

static void *work(void *argument)
{
    struct job *job = argument;
    json_auto_t *result = use_tool(job);
    if (!is_cancelled(job))
        respond(job->server, job->id, "result", TAKE(result));
    LOCKED(&job->server->mutex);
    free_slot(job);
    return NULL;
}

static int start_job(struct server *server, struct job wanted, struct error *err)
{
    LOCKED(&server->mutex);
    struct job *job = server->jobs;
    while (job < server->jobs + JOBS_MAX && job->id)
        job++;
    if (job == server->jobs + JOBS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "%d tools are running already", JOBS_MAX);
    *job = wanted;
    json_incref(job->id);
    json_incref(job->arguments);
    job->cancel_fd = eventfd(0, EFD_CLOEXEC);
    if (job->cancel_fd < 0)
        error_record_errno(err, errno, "make an eventfd");
    else if (thread_start(work, job, NULL, err) == 0)
        return 0;
    free_slot(job);
    return -1;
}

static void call_tool(struct server *server, json_t *id, const json_t *parameters)
{
    const struct job job = {
        .server = server,
        .tool = tool_find(json_string_value(json_object_get(parameters, "name"))),
        .id = id,
        .arguments = json_object_get(parameters, "arguments"),
    };
    struct error err;
    if (!job.tool)
        refuse(server, id, INVALID_PARAMS, "there is no such tool; tools/list names them");
    else if (job.arguments && !json_is_object(job.arguments) && !json_is_null(job.arguments))
        refuse(server, id, INVALID_PARAMS, "arguments must be an object");
    else if (start_job(server, job, &err) < 0)
        refuse(server, id, INTERNAL_ERROR, err.message);
}

static void cancel(struct server *server, const json_t *id)
{
    LOCKED(&server->mutex);
    for (struct job *job = server->jobs; job < server->jobs + JOBS_MAX; job++) {
        if (json_equal(job->id, id)) {
            job->cancelled = true;
            (void)eventfd_write(job->cancel_fd, 1);
        }
    }
}

static void end_jobs(struct server *server)
{
    LOCKED(&server->mutex);
    for (const struct job *job = server->jobs; job < server->jobs + JOBS_MAX; job++) {
        if (job->id)
            (void)eventfd_write(job->cancel_fd, 1);
    }
    for (const struct job *job = server->jobs; job < server->jobs + JOBS_MAX; job++) {
        while (job->id)
            (void)thread_wait(&server->job_ended, &server->mutex, CLOCK_NEVER);
    }
}

static json_t *greeting(const struct server *server, const json_t *parameters)
{
    const char *asked = json_string_value(json_object_get(parameters, "protocolVersion"));
    const char *version = versions[0];
    for (size_t i = 0; asked && i < COUNT_OF(versions); i++) {
        if (text_equal(asked, versions[i]))
            version = versions[i];
    }
    return json_pack("{ss s{s{}} s{ss ss} ss}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", "name", "berth", "version", BERTH_VERSION, "instructions",
                     server->instructions);
}

static json_t *valid_id(const json_t *message)
{
    json_t *id = json_object_get(message, "id");
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

static void handle(struct server *server, const json_t *message)
{
    const char *method = json_string_value(json_object_get(message, "method"));
    const json_t *parameters = json_object_get(message, "params");
    json_t *id = valid_id(message);
    if (!method || (!id && json_object_get(message, "id"))) {
        refuse(server, id, INVALID_REQUEST,
               "a request is one object, with a method and a string or an integer for its id");
    } else if (!id) {
        if (text_equal(method, "notifications/cancelled"))
            cancel(server, json_object_get(parameters, "requestId"));
    } else if (text_equal(method, "initialize")) {
        respond(server, id, "result", greeting(server, parameters));
    } else if (text_equal(method, "ping")) {
        respond(server, id, "result", json_object());
    } else if (text_equal(method, "tools/list")) {
        respond(server, id, "result", tool_list());
    } else if (text_equal(method, "tools/call")) {
        call_tool(server, id, parameters);
    } else {
        refuse(server, id, METHOD_NOT_FOUND, "there is no such method");
    }
}

static void handle_line(struct server *server, const struct line *line)
{
    if (strspn(line->text.data ?: "", " \t\r") >= line->text.size)
        return;
    struct error err;
    json_auto_t *message = protojson_parse(line->text.data, line->text.size, &err);
    if (message) {
        handle(server, message);
        return;
    }
    json_auto_t *outline = line_parse_outline(line);
    text_make_utf8(err.message);
    refuse(server, valid_id(outline), PARSE_ERROR, err.message);
}

static int take_input(struct server *server, struct line *line, const char *data, size_t size,
                      struct error *err)
{
    for (const char *end; (end = memchr(data, '\n', size)); data = end + 1) {
        size_t length = (size_t)(end - data);
        if (line_append(line, data, length, err) < 0)
            return -1;
        handle_line(server, line);
        line_free(line);
        size -= length + 1;
    }
    return line_append(line, data, size, err);
}

static int read_input(struct server *server, int stop_fd, struct error *err)
{
    AUTO(line_free) struct line line = {0};
    for (;;) {
        struct pollfd watches[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                   {.fd = stop_fd, .events = POLLIN}};
        (void)poll(watches, COUNT_OF(watches), -1);
        char data[READ_SIZE];
        ssize_t size = watches[1].revents ? 0 : read(STDIN_FILENO, data, sizeof(data));
        if (size == 0)
            return 0;
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return error_errno(err, errno, "read standard input");
        if (size > 0 && take_input(server, &line, data, (size_t)size, err) < 0)
            return -1;
    }
}

int mcp_serve(struct workspace *workspace, const char *instructions, int stop_fd, struct error *err)
{
    /* A thread may still be letting go of the mutex as this returns. */
    static struct server server = {.output_mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .job_ended = PTHREAD_COND_INITIALIZER};
    server.workspace = workspace;
    server.instructions = instructions;
    int result = read_input(&server, stop_fd, err);
    end_jobs(&server);
    return result;
}
