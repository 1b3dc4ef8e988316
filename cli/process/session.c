#include "cli/process/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "cli/client/events.h"
#include "cli/output.h"
#include "cli/process/input.h"
#include "cli/process/printer.h"
#include "cli/process/signals.h"
#include "cli/process/terminal.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define PROCESS_ROUTE "/sandboxes/{sandbox_id}/processes/{pid}"
#define CONTROL_TIMEOUT_MS 30000
/* How long a signal waits for the command to start before it ends the session instead. */
#define START_GRACE_MS 2000
#define INSISTENT_PRESSES 3
#define INSISTENT_WITHIN_MS 2000
#define STUCK_CHECK_MS 1000
#define NUDGE_EVERY_NS 10000000
#define NS_PER_SECOND 1000000000
#define STILL_RUNNING (-2)

/* Output and input each block for as long as their reader likes, so each has a thread. The main
 * thread is left free for signals. */
struct worker {
    pthread_t thread;
    bool started;
    atomic_bool done;
    int result; /* this and `err` are for the main thread once it is done */
    struct error err;
};

struct session {
    Berth__V1__Command *command;
    int signal_fd;
    int news_fd; /* a worker has set `pid`, or is done */
    int stop_fd; /* tells the workers to end */
    atomic_bool stopping;
    _Atomic uint32_t pid;
    struct terminal *terminal; /* if the command has one */

    struct worker output;
    struct api *output_api;
    struct event_stream stream;
    Berth__V1__AttachRequest attach;
    struct printer printer;

    struct worker input;

    struct api *control_api;
    bool signalled;
    int presses;
    int64_t first_press_ms;
};

static void finish(struct session *session, struct worker *worker, int result)
{
    worker->result = result;
    worker->done = true;
    (void)eventfd_write(session->news_fd, 1);
}

static int on_event(void *context, json_t *event, struct error *err)
{
    struct session *session = context;
    if (session->stopping)
        return error_set(err, ERROR_CANCELLED, "interrupted");
    int result = printer_print(&session->printer, event, err);
    if (!session->pid && session->printer.pid) {
        /* Not before, so that Ctrl-C still ends a wait for the API. */
        if (session->terminal)
            terminal_make_raw(session->terminal);
        session->attach.pid = session->printer.pid;
        session->stream.request = (struct api_request){
            .route = "GET " PROCESS_ROUTE "/events",
            .message = &session->attach.base,
        };
        session->pid = session->printer.pid;
        (void)eventfd_write(session->news_fd, 1);
    }
    return result;
}

static void *run_output(void *context)
{
    struct session *session = context;
    /* Until the pid is known, the stream resumes by starting the command again under this key. */
    char key[ID_SIZE];
    id_generate(key);
    session->stream = (struct event_stream){
        .request = {.route = "POST /sandboxes/{sandbox_id}/commands",
                    .message = &session->command->base,
                    .idempotency_key = key},
        .on_event = on_event,
        .context = session,
    };
    finish(session, &session->output,
           events_follow(session->output_api, &session->stream, &session->output.err));
    return NULL;
}

static void *run_input(void *context)
{
    struct session *session = context;
    finish(session, &session->input,
           input_forward(session->command, session->pid, session->stop_fd, &session->input.err));
    return NULL;
}

static int start(struct session *session, struct worker *worker, void *(*run)(void *),
                 struct error *err)
{
    worker->started = thread_start(run, session, &worker->thread, err) == 0;
    return worker->started ? 0 : -1;
}

/* A command that has just ended needs no signal, so that is no failure. */
static int control(struct session *session, const char *route, const ProtobufCMessage *request,
                   struct error *err)
{
    if (!session->control_api && api_open(&session->control_api, err) < 0)
        return -1;
    struct api_limits *limits = api_limits(session->control_api);
    limits->timeout_ms = CONTROL_TIMEOUT_MS;
    limits->lost_retry_ms = limits->first_retry_ms = limits->busy_retry_ms;
    json_auto_t *reply = api_call(session->control_api, route, request, err);
    return reply || err->kind == ERROR_PRECONDITION || err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

static int send_signal(struct session *session, int number, struct error *err)
{
    Berth__V1__SignalRequest request = BERTH__V1__SIGNAL_REQUEST__INIT;
    request.sandbox_id = session->command->sandbox_id;
    request.pid = session->pid;
    request.signal = (char *)sigabbrev_np(number);
    return control(session, "POST " PROCESS_ROUTE ":signal", &request.base, err);
}

static Berth__V1__ProcessRef process_ref(const struct session *session)
{
    Berth__V1__ProcessRef ref = BERTH__V1__PROCESS_REF__INIT;
    ref.sandbox_id = session->command->sandbox_id;
    ref.pid = session->pid;
    return ref;
}

static int send_kill(struct session *session, struct error *err)
{
    Berth__V1__ProcessRef request = process_ref(session);
    return control(session, "POST " PROCESS_ROUTE ":kill", &request.base, err);
}

static void send_size(struct session *session)
{
    Berth__V1__ResizeRequest request = BERTH__V1__RESIZE_REQUEST__INIT;
    request.sandbox_id = session->command->sandbox_id;
    request.pid = session->pid;
    terminal_size(&request.rows, &request.columns);
    struct error ignored;
    (void)control(session, "POST " PROCESS_ROUTE ":resize", &request.base, &ignored);
}

static bool user_insists(struct session *session)
{
    if (clock_now_ms() - session->first_press_ms > INSISTENT_WITHIN_MS) {
        session->first_press_ms = clock_now_ms();
        session->presses = 0;
    }
    return ++session->presses >= INSISTENT_PRESSES;
}

/* Returns STILL_RUNNING, or the status with which to give up. */
static int pass_on(struct session *session, int number)
{
    if (number == SIGWINCH) {
        send_size(session);
        return STILL_RUNNING;
    }
    struct error err;
    session->signalled = true;
    bool kills = number == SIGINT && user_insists(session);
    if ((kills ? send_kill(session, &err) : send_signal(session, number, &err)) < 0)
        output_note("the command may still be running: %s", err.message);
    else if (!kills)
        return STILL_RUNNING;
    return SIGNAL_STATUS(number);
}

static int conclude(struct session *session, struct error *err)
{
    if (session->output.result == 0 && session->printer.lost_output)
        return error_set(err, ERROR_DATA_LOSS,
                         "the command ended with status %d, but its output is incomplete",
                         session->printer.status);
    if (session->output.result == 0)
        return session->printer.status;
    if (session->printer.output_failed) {
        /* What it would have got if it had been writing there itself. */
        (void)send_signal(session, SIGPIPE, err);
        if (session->output.err.errnum == EPIPE)
            return SIGNAL_STATUS(SIGPIPE);
    }
    *err = session->output.err;
    return -1;
}

/* Returns STILL_RUNNING, the exit status, or -1. */
static int take_news(struct session *session, struct error *err)
{
    (void)eventfd_read(session->news_fd, &(eventfd_t){0});
    if (session->output.done)
        return conclude(session, err);
    if (session->input.done && session->input.result < 0) {
        /* It would wait for good, or take a part of its input for the whole. */
        (void)send_kill(session, err);
        *err = session->input.err;
        return -1;
    }
    if (session->pid && session->command->open_stdin && !session->input.started &&
        start(session, &session->input, run_input, err) < 0)
        return -1;
    return STILL_RUNNING;
}

/* The event that tells of a command's death waits behind its output. If nobody is reading that, a
 * signal that killed the command must still end this process. */
static int check_stuck(struct session *session)
{
    struct pollfd streams[] = {{.fd = STDOUT_FILENO, .events = POLLOUT},
                               {.fd = STDERR_FILENO, .events = POLLOUT}};
    if (poll(streams, COUNT_OF(streams), 0) == COUNT_OF(streams))
        return STILL_RUNNING;
    Berth__V1__ProcessRef ref = process_ref(session);
    struct error ignored;
    json_auto_t *process =
        api_call(session->control_api, "GET " PROCESS_ROUTE, &ref.base, &ignored);
    json_int_t number =
        json_integer_value(json_object_get(json_object_get(process, "exit"), "signal"));
    return number > 0 && number < NSIG ? SIGNAL_STATUS((int)number) : STILL_RUNNING;
}

static int supervise(struct session *session, struct error *err)
{
    struct pollfd watch[] = {{.fd = session->news_fd, .events = POLLIN},
                             {.fd = session->signal_fd, .events = POLLIN}};
    int status = STILL_RUNNING;
    while (status == STILL_RUNNING) {
        int timeout_ms = session->signalled ? STUCK_CHECK_MS : -1;
        int ready = (int)TEMP_FAILURE_RETRY(poll(watch, COUNT_OF(watch), timeout_ms));
        if (ready < 0)
            return error_errno(err, errno, "wait for the command");
        if (ready == 0) {
            status = check_stuck(session);
            continue;
        }
        if (watch[0].revents || (!session->pid && poll(watch, 1, START_GRACE_MS) > 0)) {
            status = take_news(session, err);
            continue;
        }
        int number = signals_take(session->signal_fd);
        if (number && session->pid)
            status = pass_on(session, number);
        else if (number && number != SIGWINCH)
            status = SIGNAL_STATUS(number);
    }
    return status;
}

/* Does nothing, but ends a blocked read() or write(). */
static void on_nudge(int number)
{
}

static void join(struct worker *worker)
{
    if (!worker->started)
        return;
    for (;;) {
        int64_t until_ns = clock_unix_ns() + NUDGE_EVERY_NS;
        struct timespec until = {until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND};
        if (pthread_timedjoin_np(worker->thread, NULL, &until) != ETIMEDOUT)
            return;
        (void)sigaction(SIGURG, &(struct sigaction){.sa_handler = on_nudge}, NULL);
        pthread_kill(worker->thread, SIGURG);
    }
}

/* The output's worker may be stuck on a reader that never reads, and it repeats an interrupted
 * write. So the streams are turned to /dev/null until it has ended. */
static void abandon_output(struct worker *worker)
{
    AUTO(drop_fd) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO(drop_fd) int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    AUTO(drop_fd) int error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    (void)dup2(nowhere, STDOUT_FILENO);
    (void)dup2(nowhere, STDERR_FILENO);
    join(worker);
    (void)dup2(output, STDOUT_FILENO);
    (void)dup2(error, STDERR_FILENO);
}

static void session_end(struct session *session)
{
    session->stopping = true;
    (void)eventfd_write(session->stop_fd, 1);
    if (session->output.started && !session->output.done)
        abandon_output(&session->output);
    else
        join(&session->output);
    join(&session->input);
    if (session->output_api)
        api_limits(session->output_api)->cancel_fd = -1;
    api_close(session->control_api);
    drop_fd(&session->news_fd);
    drop_fd(&session->stop_fd);
}

int session_run(struct invocation *call, Berth__V1__Command *command, int signal_fd,
                struct error *err)
{
    AUTO(terminal_restore) struct terminal terminal = {0};
    AUTO(session_end)
    struct session session = {
        .command = command,
        .signal_fd = signal_fd,
        .news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .attach = BERTH__V1__ATTACH_REQUEST__INIT,
    };
    if (session.news_fd < 0 || session.stop_fd < 0)
        return error_errno(err, errno, "make an event descriptor");
    session.attach.sandbox_id = command->sandbox_id;
    session.output_api = invocation_api(call, err);
    if (!session.output_api || input_take_ready(command, &call->arena, err) < 0)
        return -1;
    api_limits(session.output_api)->cancel_fd = session.stop_fd;

    if (command->terminal) {
        signals_catch_resize(signal_fd);
        terminal_size(&command->terminal->rows, &command->terminal->columns);
        session.terminal = &terminal;
    }
    if (start(&session, &session.output, run_output, err) < 0)
        return -1;
    return supervise(&session, err);
}
