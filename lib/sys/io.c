#include "lib/sys/io.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "lib/sys/clock.h"

int io_wait(int fd, short events, int64_t deadline_ms, struct error *err)
{
    struct pollfd watch = {.fd = fd, .events = events};
    int ready = (int)TEMP_FAILURE_RETRY(poll(&watch, 1, clock_poll_timeout(deadline_ms)));
    if (ready < 0)
        return error_errno(err, errno, "poll");
    if (ready == 0)
        return error_set(err, ERROR_DEADLINE, "timed out");
    return 0;
}

int io_write_all(int fd, const void *data, size_t size, int64_t deadline_ms, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN)
            return error_errno(err, errno, "write");
        else if (io_wait(fd, POLLOUT, deadline_ms, err) < 0)
            return -1;
    }
    return 0;
}

ssize_t io_read_full(int fd, void *data, size_t size, int64_t deadline_ms, struct error *err)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EAGAIN)
            return error_errno(err, errno, "read");
        else if (io_wait(fd, POLLIN, deadline_ms, err) < 0)
            return -1;
    }
    return (ssize_t)done;
}

int io_pwrite_all(int fd, const void *data, size_t size, off_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done));
        if (count < 0)
            return error_errno(err, errno, "write");
        done += (size_t)count;
    }
    return 0;
}

int io_pread_all(int fd, void *data, size_t size, off_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, size - done, offset + (off_t)done));
        if (count < 0)
            return error_errno(err, errno, "read");
        if (count == 0)
            return error_set(err, ERROR_DATA_LOSS, "the file ends early");
        done += (size_t)count;
    }
    return 0;
}
