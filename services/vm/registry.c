#include "services/vm/registry.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

struct registry_entry {
    struct registry_entry *next;
    struct vm *vm;
    uint64_t death_number; /* counts from 1; zero while it lives */
};

/* The link that points at the id's entry, or else the list's last link. */
static struct registry_entry **find_link(struct registry *registry, const char *id)
{
    struct registry_entry **link = &registry->entries;
    while (*link && !text_equal((*link)->vm->id, id))
        link = &(*link)->next;
    return link;
}

static void unlink_entry(struct registry_entry **link)
{
    struct registry_entry *entry = *link;
    *link = entry->next;
    vm_drop(&entry->vm);
    free(entry);
}

void registry_clear(struct registry *registry)
{
    LOCKED(&registry->lock);
    while (registry->entries)
        unlink_entry(&registry->entries);
}

struct vm *registry_find(struct registry *registry, const char *id, struct error *err)
{
    if (id_check(id, "vm_id", err) < 0)
        return NULL;
    LOCKED(&registry->lock);
    const struct registry_entry *entry = *find_link(registry, id);
    if (entry)
        return vm_hold(entry->vm);
    error_record(err, ERROR_NOT_FOUND, "there is no VM %s", id);
    return NULL;
}

struct vm *registry_add(struct registry *registry, struct vm *vm, struct error *err)
{
    LOCKED(&registry->lock);
    struct registry_entry **link = find_link(registry, vm->id);
    if (!*link) {
        *link = calloc(1, sizeof(**link));
        if (!*link) {
            (void)error_no_memory(err);
            return NULL;
        }
        (*link)->vm = vm_hold(vm);
    }
    return vm_hold((*link)->vm);
}

void registry_remove(struct registry *registry, const struct vm *vm)
{
    LOCKED(&registry->lock);
    struct registry_entry **link = find_link(registry, vm->id);
    if (*link && (*link)->vm == vm)
        unlink_entry(link);
}

void vm_list_free(struct vm_list *list)
{
    while (list->count > 0)
        vm_drop(&list->items[--list->count]);
    free(TAKE(list->items));
}

/* The caller holds the lock. */
static int collect(struct registry *registry, uint64_t least_death_number, struct vm_list *out,
                   struct error *err)
{
    size_t capacity = 1;
    for (const struct registry_entry *entry = registry->entries; entry; entry = entry->next)
        capacity++;
    *out = (struct vm_list){.items = calloc(capacity, sizeof(void *))};
    if (!out->items)
        return error_no_memory(err);
    for (const struct registry_entry *entry = registry->entries; entry; entry = entry->next)
        if (entry->death_number >= least_death_number)
            out->items[out->count++] = vm_hold(entry->vm);
    return 0;
}

int registry_list(struct registry *registry, struct vm_list *out, struct error *err)
{
    LOCKED(&registry->lock);
    return collect(registry, 0, out, err);
}

void registry_report_death(struct registry *registry, struct vm *vm, const char *reason)
{
    if (!vm_mark_dead(vm, reason))
        return;
    LOCKED(&registry->lock);
    struct registry_entry *entry = *find_link(registry, vm->id);
    if (!entry || entry->vm != vm)
        return;
    entry->death_number = ++registry->deaths;
    for (const struct death_watch *watch = registry->watches; watch; watch = watch->next)
        (void)eventfd_write(watch->fd, 1);
}

int death_watch_open(struct death_watch *watch, struct registry *registry, struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_errno(err, errno, "eventfd");
    LOCKED(&registry->lock);
    *watch = (struct death_watch){.fd = fd, .registry = registry, .next = registry->watches};
    registry->watches = watch;
    return 0;
}

void death_watch_close(struct death_watch *watch)
{
    struct registry *registry = TAKE(watch->registry);
    if (!registry)
        return;
    LOCKED(&registry->lock);
    struct death_watch **link = &registry->watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    drop_fd(&watch->fd);
}

int death_watch_take(struct death_watch *watch, struct vm_list *out, struct error *err)
{
    LOCKED(&watch->registry->lock);
    eventfd_t ignored;
    (void)eventfd_read(watch->fd, &ignored);
    if (collect(watch->registry, watch->seen + 1, out, err) < 0)
        return -1;
    watch->seen = watch->registry->deaths;
    return 0;
}
