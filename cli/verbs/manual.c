#include <ctype.h>
#include <stdio.h>

#include "cli/verbs/verbs.h"

/* Prints text so that roff takes none of it for a request or an escape. */
static void print_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (at == text || at[-1] == '\n')
            fputs("\\&", stdout);
        if (*at == '\\')
            fputs("\\e", stdout);
        else if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*at);
    }
}

static void print_flag(const struct flag *flag)
{
    fputs(".TP\n\\fB", stdout);
    if (flag->letter)
        printf("\\-%c, ", flag->letter);
    fputs("\\-\\-", stdout);
    print_text(flag->name);
    fputs("\\fR", stdout);
    if (flag->value) {
        fputs(" \\fI", stdout);
        print_text(flag->value);
        fputs("\\fR", stdout);
    }
    putchar('\n');
    print_text(flag->help);
    putchar('\n');
}

static void print_body(const struct verb *verb)
{
    print_text(verb->summary);
    puts(".");
    if (verb->alias)
        printf("Also called \\fB%s\\fR.\n", verb->alias);
    if (verb->details) {
        puts(".PP\n.nf");
        print_text(verb->details);
        puts(".fi");
    }
    verb_each_flag(verb, print_flag);
}

static void print_verb(const struct verb *verb, const char *path)
{
    if (verb == &berth_verb)
        return;
    fputs(".SS ", stdout);
    print_text(path);
    if (verb->arguments) {
        putchar(' ');
        print_text(verb->arguments);
    }
    putchar('\n');
    print_body(verb);
}

static int run(struct invocation *call, struct error *err)
{
    printf(".TH BERTH 1 \"\" \"Berth " BERTH_VERSION "\"\n"
           ".SH NAME\nberth \\- %c%s\n"
           ".SH SYNOPSIS\n.B berth\n.I COMMAND\n.RI [ OPTIONS \"] [\" ARGUMENTS ]\n"
           ".SH DESCRIPTION\n",
           tolower(*berth_verb.summary), berth_verb.summary + 1);
    print_body(&berth_verb);
    puts(".SH COMMANDS\nEach takes \\fB\\-\\-help\\fR.");
    verb_walk(&berth_verb, berth_verb.name, print_verb);
    printf(".SH EXIT STATUS\n"
           "0 on success, 1 on failure and %d for a wrong command line.\n"
           "Commands that run a program pass on its status, and exit with %d if Berth fails.\n"
           ".SH SEE ALSO\n.I /usr/share/doc/berth/README.md\n",
           EXIT_USAGE, EXIT_BERTH_FAILED);
    return 0;
}

const struct verb manual_verb = {
    .name = "manual",
    .summary = "Print the manual page, in roff",
    .details = "Example:\n"
               "  berth manual | man -l -\n",
    .run = run,
};
