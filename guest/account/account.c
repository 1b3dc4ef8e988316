#include "guest/account/account.h"

#include <ctype.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "guest/control/etc.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define GROUPS_MAX 256
#define NAME_SHOWN_MAX 256

/* The columns of /etc/passwd and /etc/group. */
enum {
    NAME = 0,
    ID = 2,
    USER_GROUP = 3,
    GROUP_MEMBERS = 3,
    USER_HOME = 5,
    USER_SHELL = 6,
    COLUMNS = 7
};

static bool parse_id(const char *text, uint32_t *out)
{
    struct error ignored;
    uint64_t id;
    if (*text < '0' || *text > '9' || quantity_parse_count(text, &id, &ignored) < 0 ||
        id >= UINT32_MAX)
        return false;
    *out = (uint32_t)id;
    return true;
}

/* Cuts the next line of `*rest` into columns; missing ones are empty. False at the end. */
static bool next_entry(char **rest, char *columns[COLUMNS])
{
    char *line = strsep(rest, "\n");
    if (!line)
        return false;
    for (int i = 0; i < COLUMNS; i++)
        columns[i] = line ? strsep(&line, ":") : "";
    return true;
}

static bool has_member(char *members, const char *name)
{
    while (members) {
        if (text_equal(strsep(&members, ","), name))
            return true;
    }
    return false;
}

static int find_user(const char *root, const char *user, struct arena *arena,
                     struct account *account, struct error *err)
{
    bool is_root = text_equal(user, "root") || text_equal(user, "0");
    uint32_t number = 0;
    bool numeric = parse_id(user, &number);

    AUTO(buffer_free) struct buffer file = {0};
    char *rest = etc_read(root, "/etc/passwd", &file) ? file.data : NULL;
    for (char *entry[COLUMNS]; next_entry(&rest, entry);) {
        if ((!numeric && !text_equal(entry[NAME], user)) || !parse_id(entry[ID], &account->uid) ||
            (numeric && account->uid != number) || !parse_id(entry[USER_GROUP], &account->gid))
            continue;
        account->name = arena_strdup(arena, entry[NAME]);
        account->home = arena_strdup(arena, *entry[USER_HOME] ? entry[USER_HOME] : "/");
        account->shell = arena_strdup(arena, *entry[USER_SHELL] ? entry[USER_SHELL] : "/bin/sh");
        return arena->failed ? error_no_memory(err) : 0;
    }
    if (!numeric && !is_root)
        return error_set(err, ERROR_INVALID, "the sandbox has no user \"%s\"", user);
    account->uid = account->gid = number;
    account->name = is_root ? "root" : user;
    account->home = is_root ? "/root" : "/";
    account->shell = "/bin/sh";
    return 0;
}

/* `group` is the one that was asked for, or NULL. */
static int find_groups(const char *root, const char *group, struct account *account,
                       struct error *err)
{
    bool found = !group || parse_id(group, &account->gid);
    AUTO(buffer_free) struct buffer file = {0};
    char *rest = etc_read(root, "/etc/group", &file) ? file.data : NULL;
    account->group_count = 1;
    for (char *entry[COLUMNS]; next_entry(&rest, entry);) {
        if (!found && text_equal(entry[NAME], group))
            found = parse_id(entry[ID], &account->gid);
        if (*entry[GROUP_MEMBERS] && has_member(entry[GROUP_MEMBERS], account->name) &&
            account->group_count < GROUPS_MAX &&
            parse_id(entry[ID], &account->groups[account->group_count]))
            account->group_count++;
    }
    account->groups[0] = account->gid;
    return found ? 0 : error_set(err, ERROR_INVALID, "the sandbox has no group \"%s\"", group);
}

int account_find(const char *root, const char *spec, struct arena *arena, struct account *out,
                 struct error *err)
{
    struct account account = {.groups = arena_alloc(arena, GROUPS_MAX, sizeof(gid_t))};
    char *group = arena_strdup(arena, spec);
    if (!account.groups || !group)
        return error_no_memory(err);
    const char *user = strsep(&group, ":");
    if (find_user(root, *user ? user : "root", arena, &account, err) < 0 ||
        find_groups(root, group && *group ? group : NULL, &account, err) < 0)
        return -1;
    *out = account;
    return 0;
}

static bool is_showable(const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < length; i++) {
        if (iscntrl((unsigned char)name[i]))
            return false;
    }
    return length > 0 && length <= NAME_SHOWN_MAX && text_is_plain(name, length);
}

char *account_name_of(const char *table, uint32_t id, struct arena *arena)
{
    AUTO(buffer_free) struct buffer file = {0};
    char *rest = etc_read("", table, &file) ? file.data : NULL;
    for (char *entry[COLUMNS]; next_entry(&rest, entry);) {
        uint32_t listed;
        if (parse_id(entry[ID], &listed) && listed == id && is_showable(entry[NAME]))
            return arena_strdup(arena, entry[NAME]);
    }
    return arena_printf(arena, "%u", id);
}

int account_become(const struct account *account)
{
    if (syscall(SYS_setgroups, account->group_count, account->groups) < 0 ||
        syscall(SYS_setgid, account->gid) < 0 || syscall(SYS_setuid, account->uid) < 0)
        return -1;
    return 0;
}

/* Leaving root's id empties the effective capabilities, but not the permitted ones. */
static long regain_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].effective = sets[i].permitted;
    return syscall(SYS_capset, &header, sets);
}

int account_borrow(const struct account *account, bool elevated, struct error *err)
{
    if (syscall(SYS_setgroups, account->group_count, account->groups) == 0 &&
        syscall(SYS_setresgid, -1, account->gid, -1) == 0 &&
        syscall(SYS_setresuid, -1, account->uid, -1) == 0 &&
        (!elevated || regain_capabilities() == 0))
        return 0;
    error_record_errno(err, errno, "act as %s", account->name);
    account_return();
    return -1;
}

void account_return(void)
{
    (void)syscall(SYS_setresuid, -1, 0, -1);
    (void)syscall(SYS_setresgid, -1, 0, -1);
    (void)syscall(SYS_setgroups, 0, NULL);
}
