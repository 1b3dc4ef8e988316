#include "cli/process/printer.h"

#include <inttypes.h>

#include "berth/v1/process.pb-c.h"
#include "cli/output.h"
#include "cli/verb.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"

static int print_output(struct printer *printer, int fd, ProtobufCBinaryData bytes,
                        struct error *err)
{
    if (io_write_all(fd, bytes.data, bytes.len, CLOCK_NEVER, err) == 0)
        return 0;
    printer->output_failed = true;
    return error_wrap(err, "standard %s", fd == STDOUT_FILENO ? "output" : "error");
}

static void print_gap(const Berth__V1__Gap *gap)
{
    if (gap->rewound)
        output_note("the sandbox went back to a checkpoint, so output may repeat");
    if (gap->lost_bytes > 0)
        output_note("%" PRIu64 " bytes of output were overwritten before they were read",
                    gap->lost_bytes);
}

static void print_exit(struct printer *printer, const Berth__V1__Exit *exit)
{
    if (exit->timed_out)
        output_note("the command timed out, and was killed");
    else if (exit->out_of_memory)
        output_note("the command was killed: the sandbox ran out of memory");
    /* Cut to a byte, 256 would read as success. */
    printer->status = exit->code >= 0 && exit->code <= UINT8_MAX ? exit->code : EXIT_BERTH_FAILED;
}

int printer_print(void *context, json_t *event, struct error *err)
{
    struct printer *printer = context;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__ProcessEvent decoded = BERTH__V1__PROCESS_EVENT__INIT;
    if (protojson_decode(event, PROTOJSON_SKIP_UNKNOWN, &decoded.base, &arena, err) < 0)
        return error_wrap(err, "the API sent a malformed event");

    switch (decoded.event_case) {
    case BERTH__V1__PROCESS_EVENT__EVENT_START:
        printer->pid = decoded.start->pid;
        return 0;
    case BERTH__V1__PROCESS_EVENT__EVENT_STDOUT:
        return print_output(printer, STDOUT_FILENO, decoded.stdout, err);
    case BERTH__V1__PROCESS_EVENT__EVENT_STDERR:
        return print_output(printer, STDERR_FILENO, decoded.stderr, err);
    case BERTH__V1__PROCESS_EVENT__EVENT_GAP:
        print_gap(decoded.gap);
        printer->lost_output |= decoded.gap->lost_bytes > 0;
        return 0;
    case BERTH__V1__PROCESS_EVENT__EVENT_EXIT:
        print_exit(printer, decoded.exit);
        return 1;
    default:
        return 0;
    }
}
