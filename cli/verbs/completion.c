#include <stdio.h>

#include "cli/invocation.h"
#include "cli/verbs/verbs.h"
#include "lib/text/text.h"

/* It follows the words that name a verb. Where it offers nothing, bash offers files. */
static const char function[] =
    "_berth() {\n"
    "    local path=berth word current=${COMP_WORDS[COMP_CWORD]} verbs options valued\n"
    "    COMPREPLY=()\n"
    "    _berth_describe berth\n"
    "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
    "        [[ $word != -- ]] || return 0\n"
    "        word=${_berth_aliases[$path $word]:-$word}\n"
    "        [[ \" $verbs \" == *\" $word \"* ]] || continue\n"
    "        path+=\" $word\"\n"
    "        _berth_describe \"$path\"\n"
    "    done\n"
    "    [[ \" $valued \" != *\" ${COMP_WORDS[COMP_CWORD - 1]} \"* ]] || return 0\n"
    "    [[ $current != -* ]] || verbs=$options\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$verbs\" -- \"$current\")\n"
    "}\n"
    "complete -o default -F _berth berth\n";

static void print_option(const struct flag *flag)
{
    printf(" --%s", flag->name);
}

static void print_valued_option(const struct flag *flag)
{
    if (flag->value)
        print_option(flag);
}

static void print_case(const struct verb *verb, const char *path)
{
    printf("    '%s') verbs='", path);
    for (const struct verb *const *each = verb->subverbs; each && *each; each++)
        printf(" %s", (*each)->name);
    fputs("' options='--help", stdout);
    verb_each_flag(verb, print_option);
    fputs("' valued='", stdout);
    verb_each_flag(verb, print_valued_option);
    puts("' ;;");
}

static void print_aliases(const struct verb *verb, const char *path)
{
    for (const struct verb *const *each = verb->subverbs; each && *each; each++) {
        if ((*each)->alias)
            printf("    ['%s %s']=%s\n", path, (*each)->alias, (*each)->name);
    }
}

static int run(struct invocation *call, struct error *err)
{
    if (call->argument_count > 0 && !text_equal(call->arguments[0], "bash"))
        return error_set(err, ERROR_INVALID, "there is completion for bash, and not for \"%.64s\"",
                         call->arguments[0]);
    puts("declare -gA _berth_aliases=(");
    verb_walk(&berth_verb, berth_verb.name, print_aliases);
    puts(")\n_berth_describe() {\n    case $1 in");
    verb_walk(&berth_verb, berth_verb.name, print_case);
    puts("    esac\n}");
    fputs(function, stdout);
    return 0;
}

const struct verb completion_verb = {
    .name = "completion",
    .arguments = "[bash]",
    .summary = "Print the script that completes commands and options",
    .details = "Example:\n"
               "  source <(berth completion)\n",
    .most_arguments = 1,
    .run = run,
};
