/* `berth backup` and `berth restore`. docs/backup.md gives the folder's format. */

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/host/database.h"
#include "cli/host/home.h"
#include "cli/host/tree.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define MARK_FILE "backup"
#define MARK "berth-backup 1"
#define MARK_MAX 256

static const struct flag flags[] = {
    {.name = "keys", .value = "FOLDER", .help = "where the keys are kept (default: FOLDER/keys)"},
    {0},
};

static const struct key {
    const char *name;
    const char *setting; /* that may put it outside the home; or empty */
} keys[] = {
    {"master.key", "BERTH_MASTER_KEY_FILE"},
    {"admin.key", "BERTH_ADMIN_KEY_FILE"},
    {"ca", ""},
};

struct places {
    const char *folder;
    char keys[PATH_MAX];
    char mark[PATH_MAX];
    char saved_store[PATH_MAX];
    char store[PATH_MAX]; /* empty unless it is the home's own */
};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static int find_places(const struct invocation *call, struct places *out, struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, ERROR_DENIED, "this needs root: run it with sudo");
    const char *apart = invocation_flag(call, "keys");
    *out = (struct places){.folder = call->arguments[0]};
    if (units_load(err) < 0 || file_path(out->mark, err, "%s/" MARK_FILE, out->folder) < 0 ||
        file_path(out->saved_store, err, "%s/store", out->folder) < 0 ||
        file_path(out->keys, err, "%s%s", apart ? apart : out->folder, apart ? "" : "/keys") < 0)
        return -1;
    if (config_text("BERTH_STORE_URL", NULL))
        return 0;
    return file_path(out->store, err, "%s/store", config_home());
}

static const char *key_in_use(const struct key *key, char out[PATH_MAX])
{
    return config_home_file(key->setting, key->name, out);
}

typedef int dump_action(const struct database *database, const struct unit *service,
                        const char *path, struct error *err);

/* The api comes first, so whatever its rows refer to is in the later dumps. */
static int each_dump(const struct database *database, const struct places *places,
                     dump_action *action, struct error *err)
{
    for (const struct unit *unit = units; unit < units + UNIT_COUNT; unit++) {
        char path[PATH_MAX];
        if (unit->has_database &&
            (file_path(path, err, "%s/%s.dump", places->folder, unit->name) < 0 ||
             action(database, unit, path, err) < 0))
            return error_wrap(err, "%s.dump", unit->name);
    }
    return 0;
}

/* After the dumps, so that no rotation can leave them under a master key that is missing. */
static int save_keys(const struct places *places, struct error *err)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        char from[PATH_MAX], to[PATH_MAX];
        if (file_path(to, err, "%s/%s", places->keys, key->name) < 0 ||
            tree_copy(key_in_use(key, from), to, err) < 0)
            return -1;
    }
    return tree_sync(places->keys, err);
}

static int save(const struct places *places, struct error *err)
{
    char settings[PATH_MAX], saved[PATH_MAX];
    AUTO(database_close) struct database database = {0};
    if (database_open(&database, err) < 0 || database_pin_snapshots(&database, err) < 0 ||
        database_freeze(&database, err) < 0 ||
        each_dump(&database, places, database_dump, err) < 0 || database_thaw(&database, err) < 0 ||
        save_keys(places, err) < 0 ||
        file_path(settings, err, "%s/berth.conf", config_home()) < 0 ||
        file_path(saved, err, "%s/berth.conf", places->keys) < 0 ||
        tree_copy(settings, saved, err) < 0 ||
        (*places->store && tree_copy(places->store, places->saved_store, err) < 0) ||
        database_pin_snapshots(&database, err) < 0 || tree_sync(places->folder, err) < 0)
        return -1;
    return file_replace(places->mark, MARK "\n", strlen(MARK "\n"), 0600, true, err);
}

static int make_new_folder(const char *path, struct error *err)
{
    (void)rmdir(path); /* an empty one is as good as none */
    return mkdir(path, 0700) < 0 ? error_errno(err, errno, "make the new folder %s", path) : 0;
}

static int run_backup(struct invocation *call, struct error *err)
{
    struct places places;
    char master[PATH_MAX];
    if (find_places(call, &places, err) < 0)
        return -1;
    if (!exists(key_in_use(&keys[0], master)))
        return error_set(err, ERROR_NOT_FOUND, "there is no master key %s, so nothing to back up",
                         key_in_use(&keys[0], master));
    AUTO(drop_fd) int lock = home_lock(err);
    if (lock < 0 || make_new_folder(places.folder, err) < 0)
        return -1;

    struct error undo;
    bool made_keys = make_new_folder(places.keys, err) == 0;
    if (!made_keys || save(&places, err) < 0) {
        if ((made_keys && file_remove_tree(places.keys, &undo) < 0) ||
            file_remove_tree(places.folder, &undo) < 0)
            output_note("%s", undo.message);
        return -1;
    }
    if (!*places.store)
        output_note("the store that BERTH_STORE_URL names is not in the backup");
    else if (!exists(places.saved_store))
        output_note("there is no %s, so the backup holds no snapshots: copy their store as well",
                    places.store);
    if (!invocation_flag(call, "keys"))
        output_note("%s opens every secret and snapshot: keep it apart", places.keys);
    return 0;
}

static int check_backup(const struct places *places, struct error *err)
{
    AUTO(buffer_free) struct buffer mark = {0};
    char master[PATH_MAX];
    if (file_read(places->mark, MARK_MAX, &mark, err) < 0)
        return error_wrap(err, "%s is no backup, or was not finished", places->folder);
    if (!text_equal(text_trim(mark.data), MARK))
        return error_set(err, ERROR_INVALID, "%s is damaged, or from a later version",
                         places->mark);
    if (file_path(master, err, "%s/%s", places->keys, keys[0].name) < 0)
        return -1;
    if (!exists(master))
        return error_set(err, ERROR_NOT_FOUND, "there is no %s: name the keys' folder with --keys",
                         master);
    if (*places->store && !exists(places->saved_store))
        return error_set(err, ERROR_PRECONDITION,
                         "the backup holds no snapshots: set BERTH_STORE_URL to their store");
    if (!*places->store && exists(places->saved_store))
        output_note("copy %s to the store that BERTH_STORE_URL names", places->saved_store);
    return 0;
}

/* What a restore makes, all of which must be new. */
struct claims {
    char paths[COUNT_OF(keys) + 2][PATH_MAX]; /* the keys come first */
    size_t count;
};

static int claim(const struct places *places, struct claims *out, struct error *err)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        char path[PATH_MAX];
        text_format(out->paths[out->count++], PATH_MAX, "%s", key_in_use(key, path));
    }
    text_format(out->paths[out->count++], PATH_MAX, "%s/postgres", config_home());
    if (*places->store)
        text_format(out->paths[out->count++], PATH_MAX, "%s", places->store);
    for (size_t i = 0; i < out->count; i++) {
        if (exists(out->paths[i]))
            return error_set(err, ERROR_PRECONDITION,
                             "%s exists already: restore into a new BERTH_HOME", out->paths[i]);
    }
    return 0;
}

static int check_empty(const struct database *database, const struct unit *service,
                       const char *path, struct error *err)
{
    return exists(path) ? database_check_empty(service, err) : error_errno(err, errno, "%s", path);
}

/* The keys come last. Without them, a restore that was cut short cannot be started by mistake. */
static int load(const struct places *places, const struct claims *claims, struct error *err)
{
    AUTO(database_close) struct database database = {0};
    if (up_prepare_database(err) < 0 || database_open(&database, err) < 0 ||
        each_dump(&database, places, check_empty, err) < 0 ||
        each_dump(&database, places, database_load, err) < 0 ||
        (*places->store && tree_copy(places->saved_store, places->store, err) < 0))
        return -1;
    for (size_t i = COUNT_OF(keys); i-- > 0;) {
        char from[PATH_MAX];
        if (file_path(from, err, "%s/%s", places->keys, keys[i].name) < 0 ||
            tree_copy(from, claims->paths[i], err) < 0)
            return -1;
    }
    return tree_sync(config_home(), err);
}

static int run_restore(struct invocation *call, struct error *err)
{
    struct places places;
    struct claims claims = {0};
    if (find_places(call, &places, err) < 0 || check_backup(&places, err) < 0)
        return -1;
    AUTO(drop_fd) int lock = home_lock(err);
    if (lock < 0 || claim(&places, &claims, err) < 0)
        return -1;
    if (load(&places, &claims, err) == 0) {
        output_note("restored in %s; start it with 'berth up'", config_home());
        return 0;
    }
    for (size_t i = 0; i < claims.count; i++) {
        struct error undo;
        if (file_remove_tree(claims.paths[i], &undo) < 0)
            output_note("%s", undo.message);
    }
    return -1;
}

const struct verb backup_verb = {
    .name = "backup",
    .arguments = "FOLDER",
    .summary = "Copy this host's database, keys and snapshots to a new folder",
    .details = "Berth may be running. A sandbox comes back as it was last suspended or\n"
               "checkpointed. An outside store is not copied. It needs root.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_backup,
};

const struct verb restore_verb = {
    .name = "restore",
    .arguments = "FOLDER",
    .summary = "Fill a new home from a backup",
    .details = "It overwrites nothing: BERTH_HOME, and any outside database, must be new. Put\n"
               "the settings in berth.conf first, and run 'berth up' afterwards. It needs root.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_restore,
};
