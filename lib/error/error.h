#pragma once

/* What went wrong, as far as a caller can act on it. The values are gRPC's status codes. */
enum error_kind {
    ERROR_NONE = 0,
    ERROR_CANCELLED = 1,
    ERROR_INVALID = 3,
    ERROR_DEADLINE = 4,
    ERROR_NOT_FOUND = 5,
    ERROR_EXISTS = 6,
    ERROR_DENIED = 7,
    ERROR_EXHAUSTED = 8,    /* a stated limit, a rate or a disk */
    ERROR_PRECONDITION = 9, /* wrong in the present state; retrying alone will not help */
    ERROR_CONFLICT = 10,    /* lost a race; retrying may help */
    ERROR_UNSUPPORTED = 12,
    ERROR_INTERNAL = 13,
    ERROR_UNAVAILABLE = 14, /* a dependency is down or has no room; retry later */
    ERROR_DATA_LOSS = 15,
    ERROR_UNAUTHENTICATED = 16,
};

#define ERROR_MESSAGE_MAX 1024

/* A function that can fail takes one of these last, and returns -1 after filling it. Callers add
 * context and pass it up; the one who finally handles it logs it. */
struct error {
    enum error_kind kind;
    int errnum; /* the errno behind it, or 0 */
    char message[ERROR_MESSAGE_MAX];
};

/* Each of these evaluates to -1, so that a failure reads `return error_set(...)`. They are macros
 * so that static analysis sees that value. */

/* error_set(err, kind, format, ...) */
#define error_set(...) (error_record(__VA_ARGS__), error_result())
/* error_errno(err, errnum, format, ...): a failed system call, as "what: strerror". Its kind is
 * ERROR_EXHAUSTED for a full disk and otherwise ERROR_INTERNAL: a file that we expected to find is
 * our fault, not a 404. */
#define error_errno(...) (error_record_errno(__VA_ARGS__), error_result())
/* error_wrap(err, format, ...): puts "context: " before the message, and keeps the kind. */
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_result())
#define error_no_memory(err) error_set(err, ERROR_INTERNAL, "out of memory")

/* The kind's name in the public API, such as "not_found". */
const char *error_kind_name(enum error_kind kind);

/* The kind for a gRPC status code from outside; an unknown one is ERROR_INTERNAL. */
enum error_kind error_kind_from_code(int code);

/* How long a refusal by a rate limit says to wait, or 0. Only a kind and a message cross gRPC, so
 * such a message ends in "; try again in N s". */
unsigned error_retry_seconds(const struct error *err);
#define ERROR_RETRY_WORDS "; try again in "

/* Behind the macros above. Arguments may point into `err`. */
void error_record(struct error *err, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_record_errno(struct error *err, int errnum, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int error_result(void)
{
    return -1;
}
