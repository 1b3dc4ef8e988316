#include "services/vm/drivers/qemu/qmp.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/sys/unix.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define MESSAGE_MAX 65536

static int gone(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "QEMU closed its monitor");
}

static int read_more(struct qmp *qmp, struct error *err)
{
    if (qmp->input.size > MESSAGE_MAX)
        return error_set(err, ERROR_INTERNAL, "QEMU sent a message of over %d bytes", MESSAGE_MAX);
    /* The clock is read too, as a QEMU that never stops talking never makes the wait time out. */
    if (clock_now_ms() > qmp->deadline_ms || io_wait(qmp->fd, POLLIN, qmp->deadline_ms, err) < 0)
        return error_set(err, ERROR_DEADLINE, "QEMU did not answer in time");
    char piece[4096];
    ssize_t count = read(qmp->fd, piece, sizeof(piece));
    if (count <= 0)
        return gone(err);
    buffer_append(&qmp->input, piece, (size_t)count);
    return buffer_check(&qmp->input, err);
}

static bool has_text(const json_t *message, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(message, key));
    return value && text_equal(value, text);
}

static json_t *read_message(struct qmp *qmp, struct error *err)
{
    const char *end;
    while (!qmp->input.data || !(end = memchr(qmp->input.data, '\n', qmp->input.size)))
        if (read_more(qmp, err) < 0)
            return NULL;
    size_t size = (size_t)(end + 1 - qmp->input.data);
    json_t *message = json_loadb(qmp->input.data, size, 0, NULL);
    buffer_consume(&qmp->input, size);
    if (!message)
        error_record(err, ERROR_INTERNAL, "QEMU's monitor sent something that is not JSON");
    else if (qmp->expected_event && has_text(message, "event", qmp->expected_event))
        qmp->expected_event = NULL;
    return message;
}

static json_t *read_reply(struct qmp *qmp, const char *id, struct error *err)
{
    json_t *message;
    while ((message = read_message(qmp, err)) && !has_text(message, "id", id))
        json_decref(message);
    return message;
}

/* A command is far smaller than a socket's buffer, so it goes whole or not at all. */
static int send_message(struct qmp *qmp, const json_t *message, int fd, struct error *err)
{
    AUTO(drop_memory) char *text = json_dumps(message, JSON_COMPACT);
    if (!text)
        return error_no_memory(err);
    size_t size = strlen(text);
    if (unix_send(qmp->fd, text, size, &fd, fd >= 0) != (ssize_t)size)
        return gone(err);
    return 0;
}

json_t *qmp_ask(struct qmp *qmp, const char *command, json_t *arguments, int fd, struct error *err)
{
    /* QEMU may yet answer a command of an earlier connection that timed out. */
    char id[ID_SIZE];
    id_generate(id);
    json_auto_t *request =
        json_pack("{s:s, s:s, s:o*}", "execute", command, "id", id, "arguments", arguments);
    json_auto_t *reply = NULL;
    if (send_message(qmp, request, fd, err) == 0)
        reply = read_reply(qmp, id, err);

    json_t *result = json_object_get(reply, "return");
    if (result)
        return json_incref(result);
    if (reply) {
        const char *why =
            json_string_value(json_object_get(json_object_get(reply, "error"), "desc"));
        error_record(err, ERROR_INTERNAL, "QEMU refused %s: %s", command, why ? why : "no reason");
    }
    return NULL;
}

int qmp_run(struct qmp *qmp, const char *command, json_t *arguments, struct error *err)
{
    json_auto_t *result = qmp_ask(qmp, command, arguments, -1, err);
    return result ? 0 : -1;
}

void qmp_expect(struct qmp *qmp, const char *event)
{
    qmp->expected_event = event;
}

int qmp_await(struct qmp *qmp, struct error *err)
{
    while (qmp->expected_event) {
        json_auto_t *message = read_message(qmp, err);
        if (!message)
            return -1;
    }
    return 0;
}

int qmp_open(struct qmp *qmp, const char *socket_path, int64_t deadline_ms, struct error *err)
{
    qmp->deadline_ms = deadline_ms;
    qmp->fd = unix_connect(socket_path, SOCK_STREAM, err);
    if (qmp->fd < 0)
        return -1;
    /* A QEMU that is still starting may drop a command that comes before its greeting. */
    json_auto_t *greeting = read_message(qmp, err);
    return greeting ? qmp_run(qmp, "qmp_capabilities", NULL, err) : -1;
}

void qmp_close(struct qmp *qmp)
{
    drop_fd(&qmp->fd);
    buffer_free(&qmp->input);
}
