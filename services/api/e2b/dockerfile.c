#include "services/api/e2b/dockerfile.h"

#include <ctype.h>
#include <string.h>

#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/fields.h"

#define STEPS_MAX 512
#define HASH_DIGITS 64
#define USER_SIZE 66
#define STEP_SIZE 16
#define FAILURE_SIZE 256
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define DEFAULT_USER "user"
#define ARCHIVE "/.e2b-archive"

/* The command, and "home" unless there is a working directory. A login resets PATH. */
static const char run_script[] =
    "[ -z \"$1\" ] || cd; exec \"$(command -v bash || echo sh)\" -l -c "
    "'PATH=$1:$PATH; eval \"set --; $0\"' \"$0\" \"$PATH\"";

/* The account's name, and "sudo" to let it. An image may have no program that adds accounts. */
static const char account_script[] =
    "set -e; if ! cut -d: -f1,3 /etc/passwd | tr : '\\n' | grep -qxF -e \"$0\"; then id=1000; "
    "while cut -d: -f3 /etc/passwd /etc/group | grep -qx $id; do id=$((id + 1)); done; "
    "echo \"$0:x:$id:$id::/home/$0:$(command -v bash || echo /bin/sh)\" >>/etc/passwd; "
    "echo \"$0:x:$id:\" >>/etc/group; [ ! -f /etc/shadow ] || echo \"$0:*:1::::::\" >>/etc/shadow; "
    "mkdir -p \"/home/$0\"; [ ! -d /etc/skel ] || cp -a /etc/skel/. \"/home/$0\"; "
    "chown -R $id:$id \"/home/$0\"; fi; [ -z \"$1\" ] || { mkdir -p /etc/sudoers.d; "
    "echo \"$0 ALL=(ALL:ALL) NOPASSWD: ALL\" >\"/etc/sudoers.d/$0\"; chmod 440 "
    "\"/etc/sudoers.d/$0\"; }";

/* The source within the archive, the target, the owner, the mode, and the folder to start in. */
static const char copy_script[] =
    "set -e; [ -z \"$4\" ] || cd \"$4\"; work=/.e2b-files; from=$work/$0; to=$1; owner=$2; "
    "case $to in /*) ;; *) to=./$to ;; esac; "
    "case $owner in *:*) ;; *) owner=$2:$(id -g \"$2\" 2>/dev/null || echo \"$2\") ;; esac; "
    "folder() { [ -d \"$1\" ] || { folder \"$(dirname \"$1\")\"; mkdir -p \"$1\"; "
    "chown \"$owner\" \"$1\"; }; }; "
    "mkdir $work; tar -xf " ARCHIVE " -C $work; chown -Rh \"$owner\" $work; "
    "[ -z \"$3\" ] || [ -L \"$from\" ] || chmod -R \"$3\" \"$from\"; "
    "if [ -d \"$from\" ] && [ ! -L \"$from\" ]; then folder \"$to\"; "
    "for each in \"$from\"/* \"$from\"/.[!.]* \"$from\"/..?*; do "
    "[ ! -e \"$each\" ] && [ ! -L \"$each\" ] || cp -af \"$each\" \"$to/\"; done; "
    "else case $to in */) folder \"$to\" ;; *) folder \"$(dirname \"$to\")\" ;; esac; "
    "cp -af \"$from\" \"$to\"; fi; rm -rf $work";

struct writer {
    struct e2b_dockerfile *out;
    char user[USER_SIZE];    /* of the steps to come */
    char written[USER_SIZE]; /* by the last USER line, since each costs a step */
    bool has_newline_arg;
    char step[STEP_SIZE];
    char failure[FAILURE_SIZE];
};

static void end_line(struct writer *writer)
{
    buffer_append_text(&writer->out->text, "\n");
    text_make_utf8(writer->failure);
    json_t *line = json_pack("{ss ss}", "step", writer->step, "failure", writer->failure);
    writer->out->text.failed |= json_array_append_new(writer->out->lines, line) < 0;
}

static void become(struct writer *writer, const char *user)
{
    if (text_equal(writer->written, user))
        return;
    TEXT_COPY(writer->written, user);
    buffer_printf(&writer->out->text, "USER %s", user);
    end_line(writer);
}

/* Takes over `arguments`, a list. In this form of RUN, no text has a meaning to the builder. */
static void run(struct writer *writer, const char *user, const char *hash, const char *script,
                json_t *arguments)
{
    json_auto_t *taken = arguments;
    json_auto_t *argv = json_pack("[sss]", "/bin/sh", "-c", script);
    AUTO(drop_memory)
    char *text = json_array_extend(argv, taken) < 0 ? NULL : json_dumps(argv, JSON_COMPACT);
    become(writer, user);
    buffer_append_text(&writer->out->text, "RUN ");
    if (hash)
        buffer_printf(&writer->out->text, "--mount=type=bind,source=%s,target=" ARCHIVE " ", hash);
    buffer_append_text(&writer->out->text, text ?: "");
    writer->out->text.failed |= !text;
    end_line(writer);
}

/* Variables in it are filled in, as they are at E2B. */
static int quote(struct buffer *out, const char *text, struct error *err)
{
    buffer_append_text(out, "\"");
    for (; *text; text++) {
        if (*text == '\n')
            buffer_append_text(out, "${" E2B_NEWLINE_ARG "}");
        else if (iscntrl((unsigned char)*text) && *text != '\t')
            return error_set(err, ERROR_INVALID, "a value has a control character");
        else
            buffer_printf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    }
    buffer_append_text(out, "\"");
    return 0;
}

static const char *argument(const json_t *args, size_t index)
{
    return json_string_value(json_array_get(args, index)) ?: "";
}

static int check_user(const char *user, struct error *err)
{
    size_t length = strspn(user, ALPHANUMERIC "._-:");
    if (length == 0 || length >= USER_SIZE || user[length] || strchr("-.:", *user))
        return error_set(err, ERROR_INVALID, "\"%.64s\" is no user's name", user);
    return 0;
}

static int write_run(struct writer *writer, const json_t *step, const json_t *args,
                     struct error *err)
{
    const char *user = *argument(args, 1) ? argument(args, 1) : writer->user;
    if (check_user(user, err) < 0)
        return -1;
    text_format(writer->failure, FAILURE_SIZE, "failed to run command '%.200s'", argument(args, 0));
    run(writer, user, NULL, run_script,
        json_pack("[ss]", argument(args, 0), writer->out->at_home ? "home" : ""));
    return 0;
}

/* The archive has what a pattern matched. What lies before the pattern is copied as a folder. */
static int find_source(const char *source, size_t *out_length, struct error *err)
{
    size_t length = strcspn(source, "*?[{");
    if (source[length]) {
        while (length > 0 && source[length - 1] != '/')
            length--;
    }
    while (length > 0 && source[length - 1] == '/')
        length--;
    *out_length = length;
    if (*source == '/' || text_equal(source, "..") || text_after(source, "../"))
        return error_set(err, ERROR_INVALID, "the source must lie within the context");
    return 0;
}

static int write_copy(struct writer *writer, const json_t *step, const json_t *args,
                      struct error *err)
{
    const char *source = argument(args, 0), *target = argument(args, 1), *mode = argument(args, 3);
    const char *owner = *argument(args, 2) ? argument(args, 2) : writer->user;
    const char *hash = json_text(step, "filesHash");
    size_t length;
    if (!*target || !e2b_is_files_hash(hash))
        return error_set(err, ERROR_INVALID, "it needs a source, a target and a filesHash");
    if (mode[strspn(mode, "01234567")])
        return error_set(err, ERROR_INVALID, "its mode is not octal");
    if (check_user(owner, err) < 0 || find_source(source, &length, err) < 0)
        return -1;
    if (json_object_set_new(writer->out->hashes, hash, json_true()) < 0)
        return error_no_memory(err);

    char home[USER_SIZE + sizeof("/home/")] = "";
    if (writer->out->at_home && *target != '/')
        text_format(home, sizeof(home), "%s/%.*s", text_equal(writer->user, "root") ? "" : "/home",
                    (int)strcspn(writer->user, ":"), writer->user);
    text_format(writer->failure, FAILURE_SIZE, "failed to copy '%.200s'", source);
    run(writer, "root", hash, copy_script,
        json_pack("[s%ssss]", source, length, target, owner, mode, home));
    return 0;
}

static int write_env(struct writer *writer, const json_t *step, const json_t *args,
                     struct error *err)
{
    struct buffer *text = &writer->out->text;
    if (json_array_size(args) % 2 != 0)
        return error_set(err, ERROR_INVALID, "it needs a value for each name");
    TEXT_COPY(writer->failure, "failed to set variables");
    for (size_t i = 1; i < json_array_size(args) && !writer->has_newline_arg; i += 2) {
        writer->has_newline_arg = strchr(argument(args, i), '\n') != NULL;
        if (writer->has_newline_arg) {
            buffer_append_text(text, "ARG " E2B_NEWLINE_ARG);
            end_line(writer);
        }
    }
    buffer_append_text(text, "ENV");
    for (size_t i = 0; i < json_array_size(args); i += 2) {
        const char *name = argument(args, i);
        if (!*name || name[strspn(name, ALPHANUMERIC "_.-")] || *name == '-')
            return error_set(err, ERROR_INVALID, "\"%.64s\" is no name for a variable", name);
        buffer_printf(text, " %s=", name);
        if (quote(text, argument(args, i + 1), err) < 0)
            return -1;
    }
    end_line(writer);
    return 0;
}

static int write_workdir(struct writer *writer, const json_t *step, const json_t *args,
                         struct error *err)
{
    const char *path = argument(args, 0);
    if (strchr(path, '\n'))
        return error_set(err, ERROR_INVALID, "the path has a line break");
    text_format(writer->failure, FAILURE_SIZE, "failed to enter '%.200s'", path);
    become(writer, writer->user); /* who then owns it, if it is new */
    buffer_append_text(&writer->out->text, "WORKDIR ");
    if (quote(&writer->out->text, path, err) < 0)
        return -1;
    end_line(writer);
    writer->out->at_home = false;
    return 0;
}

static void make_account(struct writer *writer, const char *user, bool sudo)
{
    text_format(writer->failure, FAILURE_SIZE, "failed to make the account '%s'", user);
    run(writer, "root", NULL, account_script,
        json_pack("[s#s]", user, (int)strcspn(user, ":"), sudo ? "sudo" : ""));
}

static int write_user(struct writer *writer, const json_t *step, const json_t *args,
                      struct error *err)
{
    const char *user = argument(args, 0);
    if (check_user(user, err) < 0)
        return -1;
    if (!isdigit((unsigned char)*user) && !text_equal(user, "root") &&
        !text_equal(user, DEFAULT_USER))
        make_account(writer, user, text_equal(argument(args, 1), "true"));
    TEXT_COPY(writer->user, user);
    return 0;
}

static int write_step(struct writer *writer, const json_t *step, struct error *err)
{
    static const struct {
        const char *type;
        int (*write)(struct writer *, const json_t *step, const json_t *args, struct error *);
    } kinds[] = {{"RUN", write_run},
                 {"COPY", write_copy},
                 {"ENV", write_env},
                 {"WORKDIR", write_workdir},
                 {"USER", write_user}};
    const json_t *args = json_object_get(step, "args");
    if (!*argument(args, 0))
        return error_set(err, ERROR_INVALID, "its first argument is missing or empty");
    writer->out->no_cache |= e2b_flag(step, "force", false);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(json_text(step, "type"), kinds[i].type))
            return kinds[i].write(writer, step, args, err);
    }
    return error_set(err, ERROR_UNSUPPORTED, "Berth does not know this type of step");
}

/* An image's own user and folder do not count, and a template's do. */
static int write_parent(struct writer *writer, struct e2b_parent parent, struct error *err)
{
    const Berth__V1__CommandDefaults *defaults = parent.defaults;
    if (!*parent.name || parent.name[strspn(parent.name, ALPHANUMERIC "._-:/@")] ||
        *parent.name == '-')
        return error_set(err, ERROR_INVALID, "\"%.128s\" is not an image's reference", parent.name);
    bool could_be_template = !defaults && !strchr(parent.name, '/');
    text_format(writer->failure, FAILURE_SIZE, "failed to start from '%.200s'", parent.name);
    buffer_printf(&writer->out->text, "FROM %s%s", could_be_template ? "docker.io/library/" : "",
                  parent.name);
    end_line(writer);

    writer->out->at_home = !defaults || !*defaults->cwd || text_equal(defaults->cwd, "/");
    bool has_user = defaults && *defaults->user;
    if (has_user && check_user(defaults->user, err) < 0)
        return -1;
    TEXT_COPY(writer->user, has_user ? defaults->user : DEFAULT_USER);
    if (defaults)
        TEXT_COPY(writer->written, has_user ? defaults->user : "root");
    if (!defaults || (!has_user && !text_equal(parent.name, "base")))
        make_account(writer, DEFAULT_USER, true);
    return 0;
}

int e2b_dockerfile_write(struct e2b_parent parent, const json_t *steps, struct e2b_dockerfile *out,
                         struct error *err)
{
    struct writer writer = {.out = out, .step = "base"};
    out->lines = json_array();
    out->hashes = json_object();
    if (json_array_size(steps) > STEPS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d steps", STEPS_MAX);
    if (write_parent(&writer, parent, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        text_format(writer.step, STEP_SIZE, "%zu", i + 1);
        if (write_step(&writer, step, err) < 0)
            return error_wrap(err, "step %zu (%.16s)", i + 1, json_text(step, "type"));
    }
    TEXT_COPY(writer.step, "finalize");
    TEXT_COPY(writer.failure, "failed to set the user");
    become(&writer, writer.user);
    return buffer_check(&out->text, err);
}

void e2b_dockerfile_free(struct e2b_dockerfile *dockerfile)
{
    buffer_free(&dockerfile->text);
    json_decref(dockerfile->lines);
    json_decref(dockerfile->hashes);
}

bool e2b_is_files_hash(const char *text)
{
    return strspn(text, "0123456789abcdef") == HASH_DIGITS && !text[HASH_DIGITS];
}
