#include "services/vm/death.h"

#include <signal.h>
#include <string.h>

#include "lib/text/text.h"

#define QUOTE_MAX 300
#define PANIC "Kernel panic - not syncing: "
#define INIT_ENDED "Attempted to kill init"

/* A piece of the VMM's output. */
struct span {
    const char *start;
    const char *end;
};

/* What follows the last `marker`; `start` is NULL if there is none. */
static struct span after_last(struct span text, const char *marker)
{
    struct span rest = {NULL, text.end};
    size_t size = strlen(marker);
    for (const char *at = text.start;
         at < text.end && (at = memmem(at, (size_t)(text.end - at), marker, size)); at += size)
        rest.start = at + size;
    return rest;
}

static struct span last_line(struct span text)
{
    while (text.end > text.start && (unsigned char)text.end[-1] <= ' ')
        text.end--;
    struct span line = after_last(text, "\n");
    return line.start ? line : text;
}

/* Its first line, made safe for a terminal, a log and JSON. */
static const char *quote(struct span text, char out[QUOTE_MAX + 1])
{
    size_t size = 0;
    for (const char *at = text.start; at < text.end && size < QUOTE_MAX; at++) {
        if (*at == '\n' || *at == '\r')
            break;
        out[size++] = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
    }
    out[size] = '\0';
    return out;
}

/* The agent logs why it gives up, as JSON. */
static struct span agents_last_message(struct span console)
{
    struct span message = after_last(console, "\"message\":\"");
    const char *end = message.start
                          ? memmem(message.start, (size_t)(message.end - message.start), "\"}", 2)
                          : NULL;
    const char *unknown = "no reason given";
    return end ? (struct span){message.start, end} : (struct span){unknown, strchr(unknown, '\0')};
}

static void explain_guest(struct span console, char out[DEATH_REASON_SIZE])
{
    char text[QUOTE_MAX + 1];
    struct span panic = after_last(console, PANIC);
    if (panic.start && text_after(quote(panic, text), INIT_ENDED)) {
        (void)text_format(out, DEATH_REASON_SIZE, "the guest's kernel panicked, as init ended: %s",
                          quote(agents_last_message(console), text));
    } else if (panic.start) {
        (void)text_format(out, DEATH_REASON_SIZE, "the guest's kernel panicked: %s", text);
    } else if (after_last(console, "reboot: Power ").start) {
        (void)text_format(out, DEATH_REASON_SIZE, "the guest powered off");
    } else {
        (void)text_format(out, DEATH_REASON_SIZE, "the guest rebooted or was reset");
    }
}

static struct span output_of(const Berth__V1__Child *child)
{
    const char *output = child->output.data ? (const char *)child->output.data : "";
    return (struct span){output, output + child->output.len};
}

void death_last_words(const Berth__V1__Child *child, char out[DEATH_REASON_SIZE])
{
    (void)quote(last_line(output_of(child)), out);
}

void death_explain(const Berth__V1__Child *child, const char *signal_notice,
                   char out[DEATH_REASON_SIZE])
{
    struct span console = output_of(child);
    char text[QUOTE_MAX + 1];
    struct span caught =
        signal_notice ? after_last(last_line(console), signal_notice) : (struct span){0};

    if (child->out_of_memory) {
        (void)text_format(out, DEATH_REASON_SIZE, "the VMM was killed: out of memory on the host");
    } else if (child->signal == SIGSEGV) {
        /* As the init of a pid namespace ignores SIGABRT, a failed assertion ends this way too. */
        (void)text_format(out, DEATH_REASON_SIZE, "the VMM crashed; its output ends \"%s\"",
                          quote(last_line(console), text));
    } else if (child->signal != 0) {
        const char *name = sigabbrev_np((int)child->signal);
        (void)text_format(out, DEATH_REASON_SIZE, "the VMM was killed by signal %u (SIG%s)",
                          child->signal, name ? name : "RT");
    } else if (child->status != 0) {
        (void)text_format(out, DEATH_REASON_SIZE, "the VMM exited with status %u: %s",
                          child->status, quote(last_line(console), text));
    } else if (caught.start) {
        (void)text_format(out, DEATH_REASON_SIZE, "the VMM was ended by signal %s",
                          quote(caught, text));
    } else {
        explain_guest(console, out);
    }
}
