/* The service process.Process. */

#include <signal.h>
#include <string.h>

#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/output.h"
#include "services/api/e2b/envd/path.h"

#define PAGE_SIZE 1000
/* More than all that an agent remembers can fill. */
#define PAGES_MAX 48
#define LIST_BYTES_MAX (16 * MIB)

static bool is_running(const Berth__V1__Process *process)
{
    return process->state == BERTH__V1__PROCESS__STATE__STATE_RUNNING;
}

static int each_running(struct envd_call *call,
                        void (*visit)(const Berth__V1__Process *process, void *context),
                        void *context, struct error *err)
{
    char token[32] = "";
    Berth__V1__ListProcessesRequest request = BERTH__V1__LIST_PROCESSES_REQUEST__INIT;
    request.sandbox_id = call->access.sandbox_id;
    request.page_size = PAGE_SIZE;
    request.page_token = token;
    for (int pages = 0; pages < PAGES_MAX; pages++) {
        Berth__V1__ListProcessesResponse *page;
        if (envd_ask(call, ENVD_PROCESSES, "ListProcesses", &request.base, &page, err) < 0)
            return -1;
        for (size_t i = 0; i < page->n_processes; i++) {
            if (is_running(page->processes[i]))
                visit(page->processes[i], context);
        }
        TEXT_COPY(token, page->next_page_token);
        if (!*token)
            return 0;
    }
    return error_set(err, ERROR_INTERNAL, "the guest's list of commands has no end");
}

static json_t *describe_config(const Berth__V1__Process *process)
{
    json_t *arguments = json_array();
    for (size_t i = 1; i < process->n_argv; i++)
        json_array_append_new(arguments, message_string_of(process->argv[i]));
    json_t *variables = json_object();
    for (size_t i = 0; i < process->n_env; i++) {
        json_auto_t *entry = message_string_of(process->env[i]);
        const char *text = json_string_value(entry);
        const char *equals = text ? strchr(text, '=') : NULL;
        if (equals)
            json_object_setn_new(variables, text, (size_t)(equals - text), json_string(equals + 1));
    }
    return json_pack("{so so so so}", "cmd",
                     message_string_of(process->n_argv ? process->argv[0] : envd_bytes("")), "args",
                     arguments, "envs", variables, "cwd", message_string_of(process->cwd));
}

static void append_process(const Berth__V1__Process *process, void *context)
{
    struct buffer *reply = context;
    if (reply->size > LIST_BYTES_MAX)
        return;
    buffer_append_text(reply, reply->size ? "," : "{\"processes\":[");
    message_append(json_pack("{sI so ss*}", "pid", (json_int_t)process->pid, "config",
                             describe_config(process), "tag",
                             *process->label ? process->label : NULL),
                   reply);
}

static int list(struct envd_call *call, struct message *request, struct buffer *reply,
                struct error *err)
{
    if (each_running(call, append_process, reply, err) < 0)
        return -1;
    if (reply->size > LIST_BYTES_MAX)
        return error_set(err, ERROR_EXHAUSTED, "the list of processes is over 16 MiB");
    if (reply->size)
        buffer_append_text(reply, "]}");
    return 0;
}

struct selector {
    uint32_t pid;
    const char *tag;
};

static void match_tag(const Berth__V1__Process *process, void *context)
{
    struct selector *selector = context;
    if (text_equal(process->label, selector->tag))
        selector->pid = process->pid;
}

/* Reads the selector at `field`, and checks all that has been read of the request. */
static int select_process(struct envd_call *call, struct message *request, const char *field,
                          uint32_t *out_pid, struct error *err)
{
    char pid_path[32];
    char tag_path[32];
    text_format(pid_path, sizeof(pid_path), "%s.pid", field);
    text_format(tag_path, sizeof(tag_path), "%s.tag", field);
    struct selector selector = {message_count(request, pid_path), message_text(request, tag_path)};
    if (message_check(request, err) < 0)
        return -1;
    if (!message_find(request, pid_path)) {
        if (!*selector.tag)
            return error_set(err, ERROR_INVALID, "%s needs a pid or a tag", field);
        if (each_running(call, match_tag, &selector, err) < 0)
            return -1;
        if (!selector.pid)
            return error_set(err, ERROR_NOT_FOUND, "no command with the tag \"%s\" is running",
                             selector.tag);
    }
    *out_pid = selector.pid;
    return 0;
}

static int ask_about(struct envd_call *call, const char *method, uint32_t pid,
                     Berth__V1__Process **out, struct error *err)
{
    Berth__V1__ProcessRef reference = BERTH__V1__PROCESS_REF__INIT;
    reference.sandbox_id = call->access.sandbox_id;
    reference.pid = pid;
    return envd_ask(call, ENVD_PROCESSES, method, &reference.base, out, err);
}

/* To E2B, a command that has ended does not exist. */
static int find_running(struct envd_call *call, uint32_t pid, Berth__V1__Process **out,
                        struct error *err)
{
    if (ask_about(call, "GetProcess", pid, out, err) < 0)
        return -1;
    return is_running(*out) ? 0 : error_set(err, ERROR_NOT_FOUND, "the command %u has ended", pid);
}

/* Asks about the command only after a failure, which spares each keystroke a round trip. */
static int act_on(struct envd_call *call, uint32_t pid, const char *method,
                  const ProtobufCMessage *request, struct error *err)
{
    if (envd_ask(call, ENVD_PROCESSES, method, request, NULL, err) == 0)
        return 0;
    Berth__V1__Process *process;
    struct error cause;
    if (err->kind == ERROR_PRECONDITION && find_running(call, pid, &process, &cause) < 0)
        *err = cause;
    return -1;
}

static int read_argv(struct envd_call *call, struct message *request, Berth__V1__Command *command,
                     struct error *err)
{
    const json_t *arguments = message_texts(request, "process.args", JSON_ARRAY);
    command->n_argv = json_array_size(arguments) + 1;
    command->argv = arena_alloc(call->arena, command->n_argv, sizeof(*command->argv));
    if (!command->argv)
        return error_no_memory(err);
    command->argv[0] = envd_bytes(message_text(request, "process.cmd"));
    for (size_t i = 1; i < command->n_argv; i++)
        command->argv[i] = envd_bytes(json_string_value(json_array_get(arguments, i - 1)));
    return 0;
}

static int read_env(struct envd_call *call, struct message *request, Berth__V1__Command *command,
                    struct error *err)
{
    json_t *variables = message_texts(request, "process.envs", JSON_OBJECT);
    if (json_object_size(variables) == 0)
        return 0;
    command->env = arena_messages(call->arena, &berth__v1__command__env_entry__descriptor,
                                  json_object_size(variables));
    if (!command->env)
        return error_no_memory(err);
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at)) {
        Berth__V1__Command__EnvEntry *entry = command->env[command->n_env++];
        entry->key = (char *)json_object_iter_key(at);
        entry->value = (char *)json_string_value(json_object_iter_value(at));
    }
    return 0;
}

static int open_start(struct envd_call *call, struct message *request, struct error *err)
{
    Berth__V1__TerminalSize size = BERTH__V1__TERMINAL_SIZE__INIT;
    size.rows = message_count(request, "pty.size.rows");
    size.columns = message_count(request, "pty.size.cols");
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.sandbox_id = call->access.sandbox_id;
    command.user = call->user;
    command.timeout_ms = (uint64_t)call->timeout_ms;
    command.await_output = true;
    command.label = message_text(request, "tag");
    command.open_stdin = !message_find(request, "stdin") || message_flag(request, "stdin");
    command.terminal = message_find(request, "pty") ? &size : NULL;
    const char *cwd = message_text(request, "process.cwd");
    if (read_argv(call, request, &command, err) < 0 || read_env(call, request, &command, err) < 0 ||
        message_check(request, err) < 0 ||
        (*cwd && path_to_native(cwd, call->arena, &command.cwd, err) < 0))
        return -1;
    if (command.argv[0].len == 0)
        return error_set(err, ERROR_INVALID, "process.cmd must name a program");
    if (*cwd && *cwd != '/') {
        const char *from_home = arena_printf(call->arena, "~/%s", (const char *)command.cwd.data);
        if (!from_home)
            return error_no_memory(err);
        command.cwd = envd_bytes(from_home);
    }
    return envd_open(call, ENVD_PROCESSES, "Start", &command.base, err);
}

static int open_connect(struct envd_call *call, struct message *request, struct error *err)
{
    Berth__V1__AttachRequest attach = BERTH__V1__ATTACH_REQUEST__INIT;
    attach.sandbox_id = call->access.sandbox_id;
    attach.only_new = true;
    if (select_process(call, request, "process", &attach.pid, err) < 0)
        return -1;
    return envd_open(call, ENVD_PROCESSES, "Attach", &attach.base, err);
}

static int update(struct envd_call *call, struct message *request, struct buffer *reply,
                  struct error *err)
{
    Berth__V1__ResizeRequest resize = BERTH__V1__RESIZE_REQUEST__INIT;
    resize.sandbox_id = call->access.sandbox_id;
    resize.rows = message_count(request, "pty.size.rows");
    resize.columns = message_count(request, "pty.size.cols");
    if (select_process(call, request, "process", &resize.pid, err) < 0)
        return -1;
    Berth__V1__Process *process;
    return message_find(request, "pty") ? act_on(call, resize.pid, "Resize", &resize.base, err)
                                        : find_running(call, resize.pid, &process, err);
}

static int write_input(struct envd_call *call, uint32_t pid, const struct buffer *data,
                       struct error *err)
{
    Berth__V1__WriteStdinRequest input = BERTH__V1__WRITE_STDIN_REQUEST__INIT;
    input.sandbox_id = call->access.sandbox_id;
    input.pid = pid;
    if (data)
        input.data = (ProtobufCBinaryData){data->size, (uint8_t *)data->data};
    input.close = !data;
    if (data && buffer_check(data, err) < 0)
        return -1;
    return act_on(call, pid, "WriteStdin", &input.base, err);
}

static int send_input(struct envd_call *call, struct message *request, struct buffer *reply,
                      struct error *err)
{
    AUTO(buffer_free) struct buffer data = {0};
    message_bytes(request, "input.stdin", &data);
    message_bytes(request, "input.pty", &data);
    uint32_t pid;
    if (select_process(call, request, "process", &pid, err) < 0)
        return -1;
    return write_input(call, pid, &data, err);
}

static int stream_input(struct envd_call *call, void *state, struct message *request,
                        struct error *err)
{
    uint32_t *pid = state;
    if (message_find(request, "start")) {
        Berth__V1__Process *process;
        if (select_process(call, request, "start.process", pid, err) < 0)
            return -1;
        return find_running(call, *pid, &process, err);
    }
    if (!message_find(request, "data"))
        return 0; /* a keepalive */
    if (!*pid)
        return error_set(err, ERROR_INVALID, "the first message must name a process");
    AUTO(buffer_free) struct buffer data = {0};
    message_bytes(request, "data.input.stdin", &data);
    message_bytes(request, "data.input.pty", &data);
    return message_check(request, err) < 0 ? -1 : write_input(call, *pid, &data, err);
}

static int close_stdin(struct envd_call *call, struct message *request, struct buffer *reply,
                       struct error *err)
{
    uint32_t pid;
    Berth__V1__Process *process;
    if (select_process(call, request, "process", &pid, err) < 0 ||
        find_running(call, pid, &process, err) < 0)
        return -1;
    if (process->terminal)
        return error_set(err, ERROR_PRECONDITION, "a terminal's input has no end: send Ctrl-D");
    return write_input(call, pid, NULL, err);
}

static bool is_signal(const json_t *value, const char *name, int number)
{
    return json_integer_value(value) == number || text_equal(json_string_value(value) ?: "", name);
}

static int send_signal(struct envd_call *call, struct message *request, struct buffer *reply,
                       struct error *err)
{
    Berth__V1__SignalRequest term = BERTH__V1__SIGNAL_REQUEST__INIT;
    term.sandbox_id = call->access.sandbox_id;
    term.signal = "TERM";
    Berth__V1__Process *process;
    if (select_process(call, request, "process", &term.pid, err) < 0 ||
        find_running(call, term.pid, &process, err) < 0)
        return -1;
    const json_t *signal = message_find(request, "signal");
    if (is_signal(signal, "SIGNAL_SIGKILL", SIGKILL))
        return ask_about(call, "Kill", term.pid, &process, err);
    if (is_signal(signal, "SIGNAL_SIGTERM", SIGTERM))
        return envd_ask(call, ENVD_PROCESSES, "Signal", &term.base, NULL, err);
    return error_set(err, ERROR_UNSUPPORTED, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

const struct connect_method process_methods[] = {
    {"Start", .open = open_start, .translate = output_of_start, .keepalive = OUTPUT_KEEPALIVE,
     .state_size = sizeof(struct output_state)},
    {"Connect", .open = open_connect, .translate = output_of_connect, .keepalive = OUTPUT_KEEPALIVE,
     .state_size = sizeof(struct output_state)},
    {"List", .answer = list},
    {"Update", .answer = update},
    {"SendInput", .answer = send_input},
    {"StreamInput", .consume = stream_input, .state_size = sizeof(uint32_t)},
    {"CloseStdin", .answer = close_stdin},
    {"SendSignal", .answer = send_signal},
    {0},
};
