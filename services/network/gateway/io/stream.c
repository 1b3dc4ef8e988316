#include "services/network/gateway/io/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"

#define RECORD_MAX ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)
/* More than a record's header, tag and padding. */
#define RECORD_OVERHEAD 128

void stream_init(struct stream *stream, struct task *task)
{
    *stream = (struct stream){
        .fd = -1, .watch.task = task, .read_waiter.task = task, .write_waiter.task = task};
}

int stream_open(struct stream *stream, int fd, struct error *err)
{
    stream->fd = fd;
    return loop_watch(stream->watch.task->loop, fd, &stream->watch, err);
}

int stream_open_unix(struct stream *stream, int fd, struct error *err)
{
    stream->watch.input_only = true;
    return stream_open(stream, fd, err);
}

void stream_close(struct stream *stream, bool reset)
{
    if (reset && stream->fd >= 0) {
        const struct linger at_once = {.l_onoff = 1};
        (void)setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    }
    drop_fd(&stream->fd);
    SSL_free(stream->ssl);
    list_remove(&stream->read_waiter.link);
    list_remove(&stream->write_waiter.link);
    queue_clear(&stream->in);
    queue_clear(&stream->recorded);
    queue_clear(&stream->unsealed);
    queue_clear(&stream->out);
    stream_init(stream, stream->watch.task);
}

int stream_connected(struct stream *stream, struct error *err)
{
    if (!stream->watch.writable)
        return 0;
    int failure = 0;
    socklen_t size = sizeof(failure);
    if (getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &failure, &size) < 0)
        failure = errno;
    return failure ? error_errno(err, failure, "connect") : 1;
}

size_t stream_peek(struct stream *stream, void *out, size_t size, bool *out_all)
{
    ssize_t count = stream->watch.readable ? recv(stream->fd, out, size, MSG_PEEK) : 0;
    *out_all = stream->watch.read_on;
    return count < 0 ? 0 : (size_t)count;
}

static void break_input(struct stream *stream)
{
    stream->ended = stream->broken = true;
}

static void break_output(struct stream *stream)
{
    stream->write_failed = true;
    queue_clear(&stream->unsealed);
    queue_clear(&stream->out);
    task_wake(stream->watch.task);
}

/* As recv(), but with -1 for "not now" alone: a failure is 0, with `broken` set. */
static ssize_t receive(struct stream *stream, void *out, size_t size)
{
    size = stream->watch.readable ? meter_allow(stream->read_meter, size, &stream->read_waiter) : 0;
    if (size == 0)
        return -1;
    ssize_t count = recv(stream->fd, out, size, 0);
    if (count < 0 && errno != EAGAIN) {
        break_input(stream);
        return 0;
    }
    /* A short read has emptied the socket, which saves asking again. */
    if (count < 0 || ((size_t)count < size && !stream->watch.read_on))
        stream->watch.readable = false;
    if (count > 0)
        meter_spend(stream->read_meter, (size_t)count);
    return count;
}

static bool may_read(const struct stream *stream)
{
    bool throttled = stream->read_waiter.link.next;
    return !stream->ended && (stream->ssl_has_more || (stream->watch.readable && !throttled));
}

static size_t read_plain(struct stream *stream, char *out, size_t size)
{
    ssize_t count = receive(stream, out, size);
    stream->ended |= count == 0;
    return count < 0 ? 0 : (size_t)count;
}

static size_t read_tls(struct stream *stream, char *out, size_t size)
{
    size_t total = 0, count;
    while (total < size && may_read(stream)) {
        if (SSL_read_ex(stream->ssl, out + total, size - total, &count)) {
            total += count;
            stream->ssl_has_more = SSL_has_pending(stream->ssl);
            continue;
        }
        stream->ssl_has_more = false;
        int cause = SSL_get_error(stream->ssl, 0);
        if (cause == SSL_ERROR_WANT_READ)
            break;
        stream->ended = true;
        stream->broken |= cause != SSL_ERROR_ZERO_RETURN;
        ERR_clear_error();
    }
    return total;
}

void stream_fill_beyond(struct stream *stream, size_t limit)
{
    if (!may_read(stream) || queue_size(&stream->in) >= limit)
        return;
    char *room = queue_reserve(&stream->in, STREAM_WINDOW);
    if (!room)
        break_input(stream);
    else if (stream->ssl)
        queue_commit(&stream->in, read_tls(stream, room, STREAM_WINDOW));
    else
        queue_commit(&stream->in, read_plain(stream, room, STREAM_WINDOW));
    if (limit > STREAM_WINDOW && may_read(stream))
        task_wake(stream->watch.task);
}

void stream_fill(struct stream *stream)
{
    stream_fill_beyond(stream, STREAM_WINDOW);
}

bool stream_has_room(const struct stream *stream)
{
    return queue_size(&stream->out) < STREAM_WINDOW;
}

static void seal(struct stream *stream, const void *data, size_t size)
{
    if (size == 0 || stream->write_failed)
        return;
    size_t written;
    if (!queue_reserve(&stream->out, size + (size / RECORD_MAX + 1) * RECORD_OVERHEAD) ||
        !SSL_write_ex(stream->ssl, data, size, &written)) {
        ERR_clear_error();
        break_output(stream);
    }
}

static void seal_gathered(struct stream *stream)
{
    seal(stream, queue_data(&stream->unsealed), queue_size(&stream->unsealed));
    queue_clear(&stream->unsealed);
}

/* Small writes are gathered into one record. Large ones are sealed from where they lie. */
static bool write_tls(struct stream *stream, const char *data, size_t size)
{
    size_t gathered = queue_size(&stream->unsealed);
    if (gathered + size < RECORD_MAX)
        return queue_append(&stream->unsealed, data, size);

    size_t topping = gathered > 0 ? RECORD_MAX - gathered : 0;
    if (!queue_append(&stream->unsealed, data, topping))
        return false;
    seal_gathered(stream);
    size_t rest = (size - topping) % RECORD_MAX;
    seal(stream, data + topping, size - topping - rest);
    return queue_append(&stream->unsealed, data + size - rest, rest);
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
    if (stream->write_failed || stream->finishing)
        return;
    if (!(stream->ssl ? write_tls(stream, data, size) : queue_append(&stream->out, data, size)))
        break_output(stream);
}

void stream_write_queue(struct stream *stream, struct queue *from)
{
    if (stream->ssl || stream->write_failed || stream->finishing)
        stream_write(stream, queue_data(from), queue_size(from));
    else if (!queue_append_all(&stream->out, from))
        break_output(stream);
    queue_clear(from);
}

void stream_finish(struct stream *stream)
{
    if (stream->finishing)
        return;
    stream->finishing = true;
    if (stream->ssl && SSL_is_init_finished(stream->ssl) && !stream->broken) {
        seal_gathered(stream);
        (void)SSL_shutdown(stream->ssl);
        ERR_clear_error();
    }
}

static void send_queued(struct stream *stream)
{
    while (queue_size(&stream->out) > 0 && stream->watch.writable) {
        size_t size =
            meter_allow(stream->write_meter, queue_size(&stream->out), &stream->write_waiter);
        if (size == 0)
            return;
        ssize_t count = send(stream->fd, queue_data(&stream->out), size, MSG_NOSIGNAL);
        if (count >= 0) {
            meter_spend(stream->write_meter, (size_t)count);
            queue_consume(&stream->out, (size_t)count);
        } else if (errno == EAGAIN) {
            struct error ignored;
            if (loop_await_room(stream->watch.task->loop, stream->fd, &stream->watch, &ignored) < 0)
                break_output(stream);
        } else {
            /* This call took the error, so a read would now see only an orderly end. */
            stream->broken |= errno == ECONNRESET;
            break_output(stream);
        }
    }
}

void stream_send(struct stream *stream)
{
    bool was_full = !stream_has_room(stream);
    if (stream->ssl)
        seal_gathered(stream);
    send_queued(stream);
    if (was_full && stream_has_room(stream))
        task_wake(stream->watch.task);
    if (stream->finishing && !stream->finished && queue_size(&stream->out) == 0) {
        (void)shutdown(stream->fd, SHUT_WR);
        stream->finished = true;
        task_wake(stream->watch.task);
    }
}

void stream_flush(struct stream *stream)
{
    stream_send(stream);
    if (may_read(stream) && queue_size(&stream->in) < STREAM_WINDOW)
        task_wake(stream->watch.task);
}

static int bio_read(BIO *bio, char *out, int size)
{
    struct stream *stream = BIO_get_data(bio);
    ssize_t count = receive(stream, out, (size_t)size);
    BIO_clear_retry_flags(bio);
    if (count < 0)
        BIO_set_retry_read(bio);
    else if (count == 0)
        BIO_set_flags(bio, BIO_FLAGS_IN_EOF);
    else if (stream->recording && (queue_size(&stream->recorded) > STREAM_WINDOW ||
                                   !queue_append(&stream->recorded, out, (size_t)count)))
        return -1;
    return (int)count;
}

/* Never refuses, so OpenSSL never has a write to repeat; the stream's user holds back instead. */
static int bio_write(BIO *bio, const char *data, int size)
{
    struct stream *stream = BIO_get_data(bio);
    if (stream->write_failed || stream->finished)
        return size;
    /* A peer that asks for replies, such as key updates, and reads none. */
    if (queue_size(&stream->out) > 16 * STREAM_WINDOW)
        return -1;
    return queue_append(&stream->out, data, (size_t)size) ? size : -1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    if (command == BIO_CTRL_EOF)
        return BIO_test_flags(bio, BIO_FLAGS_IN_EOF) != 0;
    return command == BIO_CTRL_FLUSH;
}

static BIO *new_bio(void)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
        if (!method)
            return NULL;
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    return BIO_new(method);
}

int stream_start_tls(struct stream *stream, SSL *ssl, struct error *err)
{
    stream->ssl = ssl;
    BIO *bio = ssl ? new_bio() : NULL;
    if (!bio) {
        ERR_clear_error();
        return error_no_memory(err);
    }
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    stream->recording = SSL_is_server(ssl);
    return 0;
}

void stream_keep_tls(struct stream *stream)
{
    stream->recording = false;
    queue_clear(&stream->recorded);
}

void stream_drop_tls(struct stream *stream)
{
    SSL_free(TAKE(stream->ssl));
    queue_clear(&stream->out);
    stream->recording = stream->ssl_has_more = false;
    (void)queue_append_all(&stream->in, &stream->recorded);
}

int stream_handshake(struct stream *stream, struct error *err)
{
    int result = SSL_do_handshake(stream->ssl);
    if (result == 1) {
        stream->ssl_has_more = SSL_has_pending(stream->ssl);
        return 1;
    }
    int cause = SSL_get_error(stream->ssl, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_CLIENT_HELLO_CB)
        return 0;

    long verified = SSL_get_verify_result(stream->ssl);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (verified != X509_V_OK)
        return error_set(err, ERROR_UNAVAILABLE, "its certificate is not trusted: %s",
                         X509_verify_cert_error_string(verified));
    return error_set(err, ERROR_UNAVAILABLE, "TLS failed: %s",
                     reason ? reason : "the connection closed");
}
