#include "lib/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/fnv.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_MAX (64 * KIB)
#define SETTINGS_MAX 256
#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* A socket's whole path must fit in 108 bytes, so a longer home keeps its sockets in /run. */
#define HOME_MAX_FOR_SOCKETS 64

static struct buffer file_text;
static struct {
    const char *key;
    const char *value;
} settings[SETTINGS_MAX];
static size_t setting_count;

static char home[PATH_MAX], run_dir[PATH_MAX], node_dir[PATH_MAX], share_dir[PATH_MAX];
static char bin_dir[PATH_MAX];

static void make_key(char *text)
{
    for (; *text; text++)
        *text = (char)(*text == '-' ? '_' : toupper((unsigned char)*text));
}

/* Takes off quotes, and a comment that follows white space. Returns NULL for an open quote. */
static char *read_value(char *text)
{
    if (*text == '"' || *text == '\'') {
        char *close = strchr(text + 1, *text);
        if (!close)
            return NULL;
        const char *rest = text_trim(close + 1);
        *close = '\0';
        return *rest && *rest != '#' ? NULL : text + 1;
    }
    for (char *mark = strchr(text, '#'); mark; mark = strchr(mark + 1, '#')) {
        if (mark == text || isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            break;
        }
    }
    return text_trim(text);
}

static int read_line(char *line, struct error *err)
{
    line = text_trim(line);
    if (!*line || *line == '#' || *line == ';')
        return 0;
    if (text_after(line, "export ") || text_after(line, "export\t"))
        line += strlen("export ");

    char *equals = strchr(line, '=');
    if (!equals)
        return error_set(err, ERROR_INVALID, "expected KEY=VALUE");
    *equals = '\0';
    char *key = text_trim(line);
    make_key(key);
    if (!text_after(key, "BERTH_") || key[strspn(key, KEY_CHARACTERS)])
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not a setting: each is BERTH_NAME", key);
    if (text_equal(key, "BERTH_HOME"))
        return error_set(err, ERROR_INVALID, "BERTH_HOME can be set only in the environment");
    const char *value = read_value(text_trim(equals + 1));
    if (!value)
        return error_set(err, ERROR_INVALID, "the quotes around the value of %s do not match", key);
    if (setting_count == SETTINGS_MAX)
        return error_set(err, ERROR_INVALID, "more than %d settings", SETTINGS_MAX);

    settings[setting_count].key = key;
    settings[setting_count++].value = value;
    return 0;
}

static int read_file(struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/berth.conf", home) < 0)
        return -1;
    buffer_free(&file_text);
    setting_count = 0;
    if (file_read(path, FILE_MAX, &file_text, err) < 0) {
        /* A client run by another user may not be able to enter the home, and needs none of it. */
        bool closed = err->errnum == EACCES && geteuid() != 0;
        return err->errnum == ENOENT || closed ? 0 : -1;
    }
    if (memchr(file_text.data, '\0', file_text.size))
        return error_set(err, ERROR_INVALID, "%s is not UTF-8 text; was it saved as UTF-16?", path);

    char *line = file_text.data + (text_after(file_text.data, "\xef\xbb\xbf") ? 3 : 0);
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (read_line(line, err) < 0)
            return error_wrap(err, "%s, line %d", path, number);
        line = next;
    }
    return 0;
}

static int make_absolute(const char *path, char out[PATH_MAX], struct error *err)
{
    char here[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(here, sizeof(here)))
        return error_errno(err, errno, "find the working directory");
    if (file_path(out, err, "%s%s%s", here, *here ? "/" : "", path) < 0)
        return -1;
    for (size_t end = strlen(out); end > 1 && out[end - 1] == '/'; end--)
        out[end - 1] = '\0';
    return 0;
}

static int find_folder(const char *key, const char *parent, const char *name, char out[PATH_MAX],
                       struct error *err)
{
    const char *value = config_text(key, NULL);
    return value ? make_absolute(value, out, err) : file_path(out, err, "%s/%s", parent, name);
}

static int find_run_dir(struct error *err)
{
    /* The sockets are named in URLs, where these characters would mean something else. */
    if (strlen(home) <= HOME_MAX_FOR_SOCKETS && !strpbrk(home, " \t\n%?#,"))
        return find_folder("BERTH_RUN_DIR", home, "run", run_dir, err);

    uint64_t hash = fnv_add(FNV_START, home, strlen(home));
    char name[32];
    text_format(name, sizeof(name), "berth-%016" PRIx64, hash);
    return find_folder("BERTH_RUN_DIR", "/run", name, run_dir, err);
}

static int find_installed_folders(struct error *err)
{
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return error_errno(err, errno, "find this program");
    char *folder = dirname(program);
    TEXT_COPY(bin_dir, folder);
    return find_folder("BERTH_SHARE_DIR", dirname(folder), "share/berth", share_dir, err);
}

int config_load(struct error *err)
{
    const char *given = getenv("BERTH_HOME");
    if (make_absolute(given && *given ? given : "/var/lib/berth", home, err) < 0 ||
        read_file(err) < 0 || find_run_dir(err) < 0 ||
        find_folder("BERTH_NODE_DIR", home, "node", node_dir, err) < 0)
        return -1;
    return find_installed_folders(err);
}

const char *config_text(const char *key, const char *fallback)
{
    const char *value = getenv(key);
    if (value && *value)
        return value;
    for (size_t i = setting_count; i-- > 0;) {
        if (text_equal(settings[i].key, key))
            return *settings[i].value ? settings[i].value : fallback;
    }
    return fallback;
}

const char *config_file_key(size_t index)
{
    return index < setting_count ? settings[index].key : NULL;
}

static int read_number(const char *key, int (*parse)(const char *, uint64_t *, struct error *),
                       uint64_t fallback, uint64_t *out, struct error *err)
{
    const char *text = config_text(key, NULL);
    if (!text)
        *out = fallback;
    else if (parse(text, out, err) < 0)
        return error_wrap(err, "%s", key);
    return 0;
}

int config_count(const char *key, uint64_t fallback, uint64_t least, uint64_t most, uint64_t *out,
                 struct error *err)
{
    uint64_t value;
    if (read_number(key, quantity_parse_count, fallback, &value, err) < 0)
        return -1;
    if (value < least || value > most)
        return error_set(err, ERROR_INVALID, "%s must be from %" PRIu64 " to %" PRIu64, key, least,
                         most);
    *out = value;
    return 0;
}

int config_bytes(const char *key, uint64_t fallback, uint64_t *out, struct error *err)
{
    return read_number(key, quantity_parse_bytes, fallback, out, err);
}

int config_ms(const char *key, uint64_t fallback, uint64_t *out, struct error *err)
{
    return read_number(key, quantity_parse_ms, fallback, out, err);
}

int config_role(enum config_role *out, struct error *err)
{
    static const char *const names[] = {
        [CONFIG_ROLE_ALL] = "all", [CONFIG_ROLE_CONTROL] = "control", [CONFIG_ROLE_NODE] = "node"};
    const char *name = config_text("BERTH_ROLE", "all");
    for (*out = CONFIG_ROLE_ALL; *out <= CONFIG_ROLE_NODE; (*out)++) {
        if (strcasecmp(name, names[*out]) == 0)
            return 0;
    }
    return error_set(err, ERROR_INVALID, "BERTH_ROLE must be all, control or node, not \"%.64s\"",
                     name);
}

const char *config_home(void)
{
    return home;
}

const char *config_run_dir(void)
{
    return run_dir;
}

const char *config_node_dir(void)
{
    return node_dir;
}

const char *config_share_dir(void)
{
    return share_dir;
}

const char *config_bin_dir(void)
{
    return bin_dir;
}

const char *config_home_file(const char *key, const char *name, char out[PATH_MAX])
{
    const char *given = config_text(key, NULL);
    text_format(out, PATH_MAX, "%s%s%s", given ?: home, given ? "" : "/", given ? "" : name);
    return out;
}

const char *config_key(const char *service, const char *suffix, char out[CONFIG_KEY_SIZE])
{
    text_format(out, CONFIG_KEY_SIZE, "BERTH_%s_%s", service, suffix);
    make_key(out);
    return out;
}

static const char *given_target(const char *service)
{
    char key[CONFIG_KEY_SIZE];
    return config_text(config_key(service, "GRPC", key), NULL);
}

static const char *tcp_target(const char *service)
{
    const char *target = given_target(service);
    return target && !text_after(target, "unix:") ? target : NULL;
}

int config_grpc_socket(const char *service, char out[PATH_MAX], struct error *err)
{
    if (given_target(service) && !tcp_target(service))
        return file_path(out, err, "%s", given_target(service));
    return file_path(out, err, "unix://%s/%s/grpc.sock", run_dir, service);
}

int config_grpc_target(const char *service, char out[PATH_MAX], struct error *err)
{
    const char *target = tcp_target(service);
    return target ? file_path(out, err, "%s", target) : config_grpc_socket(service, out, err);
}

const char *config_grpc_listen(const char *service)
{
    char key[CONFIG_KEY_SIZE];
    return config_text(config_key(service, "GRPC_LISTEN", key), tcp_target(service));
}
