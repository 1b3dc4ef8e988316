#include "guest/process/ports.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ttydefaults.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

/* The most that a pipe holds. It bounds the last read, which a background child could prolong. */
#define PIPE_SIZE_MAX MIB

/* A port that may not move is taken out of the set, since epoll always reports a hang-up. */
static void watch(struct port *port, uint32_t events, bool wanted)
{
    if (port->fd < 0 || port->watched == wanted)
        return;
    struct process_table *table = port->process->table;
    struct epoll_event event = {.events = events, .data.ptr = port};
    if (epoll_ctl(table->epoll_fd, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, port->fd, &event) == 0) {
        port->watched = wanted;
        return;
    }
    /* The kernel is short of memory: try again soon. */
    port->process->held_until_ms = clock_now_ms() + 100;
}

static void close_port(struct port *port)
{
    watch(port, 0, false);
    drop_fd(&port->fd);
}

void ports_update(struct process *process)
{
    process->held_until_ms = output_hold(&process->output, clock_now_ms());
    bool flowing = process->held_until_ms == 0;
    watch(&process->ports[STDIN_FILENO], EPOLLOUT, process->input.size > 0);
    watch(&process->ports[STDOUT_FILENO], EPOLLIN, flowing);
    watch(&process->ports[STDERR_FILENO], EPOLLIN, flowing);
    if (process->held_until_ms)
        process_table_wake_at(process->table, process->held_until_ms);
}

static void clear_input(struct process *process, bool close)
{
    process->input_lost |= process->input_taken < process->input.size;
    process->input_taken = 0;
    buffer_free(&process->input);
    if (close)
        close_port(&process->ports[STDIN_FILENO]);
    process_notify(process);
}

static void write_input(struct process *process)
{
    struct buffer *input = &process->input;
    while (process->input_taken < input->size) {
        ssize_t count = write(process->ports[STDIN_FILENO].fd, input->data + process->input_taken,
                              input->size - process->input_taken);
        if (count < 0) {
            /* A terminal that no one has open gives no error, but will never have room. */
            if (errno != EAGAIN || (process->info.terminal && process->ports[STDOUT_FILENO].fd < 0))
                clear_input(process, true);
            return;
        }
        process->input_taken += (size_t)count;
    }
    clear_input(process, process->input_ends);
}

int ports_feed(struct process *process, ProtobufCBinaryData data, bool ends, struct error *err)
{
    struct buffer *input = &process->input;
    if (data.len > 0) {
        buffer_append(input, data.data, data.len);
        process->input_mid_line =
            data.data[data.len - 1] != '\n' && data.data[data.len - 1] != '\r';
    }
    if (ends && process->info.terminal) {
        /* A terminal has no end but its EOF character, and one of those only ends a partial line.
         */
        buffer_append(input, (char[]){CEOF, CEOF}, process->input_mid_line ? 2 : 1);
        process->input_mid_line = false;
    }
    if (input->failed) {
        buffer_free(input);
        return error_no_memory(err);
    }
    process->input_total += data.len;
    process->input_ends = ends && !process->info.terminal;
    write_input(process);
    ports_update(process);
    return 0;
}

/* Returns how much it took. */
static size_t read_output(struct port *port)
{
    struct process *process = port->process;
    char data[OUTPUT_PIECE_MAX];
    ssize_t count = port->fd < 0 ? 0 : read(port->fd, data, sizeof(data));
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            close_port(port);
        return 0;
    }
    enum output_stream stream =
        port == &process->ports[STDERR_FILENO] ? OUTPUT_STDERR : OUTPUT_STDOUT;
    output_append(&process->output, stream, data, (size_t)count, clock_now_ms());
    process_notify(process);
    return (size_t)count;
}

void ports_serve(struct port *port)
{
    struct process *process = port->process;
    if (port->fd < 0 || !port->watched)
        return; /* an earlier event of the same batch has changed things */
    if (port == &process->ports[STDIN_FILENO])
        write_input(process);
    else
        (void)read_output(port);
    ports_update(process);
    process_settle(process);
}

void ports_finish(struct process *process)
{
    clear_input(process, true);
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        size_t count = 1;
        for (size_t total = 0; count > 0 && total < PIPE_SIZE_MAX; total += count)
            count = read_output(&process->ports[i]);
    }
    ports_update(process);
}
