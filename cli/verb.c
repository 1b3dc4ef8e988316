#include "cli/verb.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/text/text.h"

#define NAME_MAX_LENGTH 24

const struct verb *verb_find(const struct verb *const *verbs, const char *name)
{
    for (; *verbs; verbs++) {
        const struct verb *verb = *verbs;
        if (text_equal(verb->name, name) || (verb->alias && text_equal(verb->alias, name)))
            return verb;
    }
    return NULL;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* How many letters must be added, dropped, changed or swapped to turn `typed` into `name`. */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t rows = strnlen(typed, NAME_MAX_LENGTH);
    size_t columns = strnlen(name, NAME_MAX_LENGTH);
    size_t cost[NAME_MAX_LENGTH + 1][NAME_MAX_LENGTH + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)typed[i - 1]) != name[j - 1];
            cost[i][j] =
                smaller(cost[i - 1][j - 1] + differs, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const struct verb *verb_suggest(const struct verb *const *verbs, const char *name)
{
    const struct verb *best = NULL;
    size_t to_beat = strlen(name) > 4 ? 3 : 2;
    for (; *verbs; verbs++) {
        const struct verb *verb = *verbs;
        size_t distance = edit_distance(name, verb->name);
        if (verb->alias)
            distance = smaller(distance, edit_distance(name, verb->alias));
        if (strlen(name) > 2 && text_after(verb->name, name))
            distance = smaller(distance, 1);
        if (distance < to_beat) {
            best = verb;
            to_beat = distance;
        }
    }
    return best;
}

static void print_flag(const struct flag *flag)
{
    char form[64];
    text_format(form, sizeof(form), "--%s %s", flag->name, flag->value ? flag->value : "");
    if (flag->letter)
        printf("  -%c, %-24s %s\n", flag->letter, form, flag->help);
    else
        printf("      %-24s %s\n", form, flag->help);
}

void verb_each_flag(const struct verb *verb, void (*visit)(const struct flag *))
{
    for (size_t group = 0; group < VERB_FLAG_GROUPS && verb->flags[group]; group++) {
        for (const struct flag *flag = verb->flags[group]; flag->name; flag++)
            visit(flag);
    }
    if (verb->shows)
        visit(&(struct flag){.name = "json", .help = "print JSON"});
}

void verb_walk(const struct verb *verb, const char *path,
               void (*visit)(const struct verb *, const char *path))
{
    visit(verb, path);
    for (const struct verb *const *each = verb->subverbs; each && *each; each++) {
        char below[128];
        text_format(below, sizeof(below), "%s %s", path, (*each)->name);
        verb_walk(*each, below, visit);
    }
}

static void print_flags(const struct verb *verb)
{
    puts("\nOptions:");
    verb_each_flag(verb, print_flag);
    print_flag(&(struct flag){.name = "help", .help = "show this help", .letter = 'h'});
}

void verb_print_help(const struct verb *verb, const char *path)
{
    if (verb->run)
        printf("Usage: %s [OPTIONS]%s%s\n", path, verb->arguments ? " " : "",
               verb->arguments ? verb->arguments : "");
    if (verb->subverbs)
        printf("%s %s COMMAND ...\n", verb->run ? "      " : "Usage:", path);
    printf("\n%s.\n", verb->summary);

    if (verb->subverbs) {
        puts("\nCommands:");
        for (const struct verb *const *each = verb->subverbs; *each; each++)
            printf("  %-12s %s\n", (*each)->name, (*each)->summary);
    }
    if (verb->run)
        print_flags(verb);
    if (verb->details)
        printf("\n%s", verb->details);
    if (verb->subverbs)
        printf("\nRun '%s COMMAND --help' for more on a command.\n", path);
}
