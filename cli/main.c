#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/verbs/verbs.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

/* In the order that --help lists them. */
static const struct verb *const verbs[] = {
    /* This host */
    &up_verb,
    &down_verb,
    &status_verb,
    &doctor_verb,
    &env_verb,
    &backup_verb,
    &restore_verb,
    &systemd_verb,

    /* Sandboxes */
    &run_verb,
    &create_verb,
    &exec_verb,
    &cp_verb,
    &ls_verb,
    &show_verb,
    &rm_verb,
    &ps_verb,
    &logs_verb,
    &kill_verb,
    &watch_verb,
    &metrics_verb,
    &pause_verb,
    &suspend_verb,
    &wake_verb,
    &checkpoint_verb,
    &rollback_verb,
    &fork_verb,
    &policy_verb,
    &port_verb,
    &events_verb,
    &set_verb,
    &template_verb,
    &volume_verb,
    &node_verb,
    &mcp_verb,

    /* Secrets and tenancy */
    &secret_verb,
    &audit_verb,
    &org_verb,
    &project_verb,
    &key_verb,
    &token_verb,
    &cert_verb,

    /* About this program */
    &manual_verb,
    &completion_verb,

    NULL,
};

const struct verb berth_verb = {
    .name = "berth",
    .summary = "Runs commands in microVM sandboxes",
    .details = "The API and its key are BERTH_URL and BERTH_API_KEY, or else those that\n"
               "'berth up' left in BERTH_HOME. 'berth --version' prints the version.\n"
               "\n"
               "Example:\n"
               "  berth run -- python3 -c 'print(6 * 7)'\n",
    .subverbs = verbs,
};

/* The verb that the first words of the command line name. */
struct choice {
    const struct verb *verb;
    char path[128]; /* such as "berth key rm" */
    int last;       /* the index of its last word */
    bool json;
    bool help;
};

static struct choice choose(int argc, char **argv)
{
    struct choice choice = {.verb = &berth_verb, .path = "berth"};
    for (int i = 1; i < argc && choice.verb->subverbs; choice.last = i++) {
        const struct verb *next = verb_find(choice.verb->subverbs, argv[i]);
        size_t used = strlen(choice.path);
        if (next) {
            choice.verb = next;
            text_format(choice.path + used, sizeof(choice.path) - used, " %s", next->name);
        } else if (text_equal(argv[i], "--json")) {
            choice.json = true;
        } else if (text_equal(argv[i], "help") || text_equal(argv[i], "--help") ||
                   text_equal(argv[i], "-h")) {
            choice.help = true;
        } else {
            break;
        }
    }
    return choice;
}

static int refuse_word(const struct choice *choice, const char *word)
{
    const struct verb *meant = verb_suggest(choice->verb->subverbs, word);
    if (meant)
        output_note("unknown command \"%s\": did you mean '%s %s'?", word, choice->path,
                    meant->name);
    else
        output_note("unknown %s \"%s\"; see '%s --help'", *word == '-' ? "option" : "command", word,
                    choice->path);
    return EXIT_USAGE;
}

static int perform(const struct choice *choice, int argc, char **argv)
{
    const struct verb *verb = choice->verb;
    AUTO(invocation_free) struct invocation call = {.json = choice->json, .help = choice->help};
    struct error err;
    if (invocation_parse(&call, verb, argc, argv, &err) < 0) {
        output_note("%s; see '%s --help'", err.message, choice->path);
        return verb->runs_command ? EXIT_BERTH_FAILED : EXIT_USAGE;
    }
    if (call.help) {
        verb_print_help(verb, choice->path);
        return EXIT_SUCCESS;
    }
    int status = config_load(&err) < 0 ? -1 : verb->run(&call, &err);
    if (status >= 0)
        return status;
    output_note("%s", err.message);
    return verb->runs_command ? EXIT_BERTH_FAILED : EXIT_FAILURE;
}

static int dispatch(int argc, char **argv)
{
    if (argc == 2 && (text_equal(argv[1], "--version") || text_equal(argv[1], "version"))) {
        puts("berth " BERTH_VERSION);
        return EXIT_SUCCESS;
    }
    struct choice choice = choose(argc, argv);
    if (choice.verb->run)
        return perform(&choice, argc - choice.last, argv + choice.last);
    if (choice.last + 1 < argc)
        return refuse_word(&choice, argv[choice.last + 1]);
    verb_print_help(choice.verb, choice.path);
    return choice.help ? EXIT_SUCCESS : EXIT_USAGE;
}

/* Otherwise the API's socket could take the number of a closed stream, and be used as one. */
static void open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR); // NOLINT(android-cloexec-open): children inherit it
    }
}

int main(int argc, char **argv)
{
    open_standard_streams();
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        output_note("cannot write to standard output: %s", strerror(errno));
        return status ? status : EXIT_FAILURE;
    }
    return status;
}
