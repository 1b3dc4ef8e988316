#pragma once

#include "services/vm/vm.h"

/* The node's VMs, and those who wait to hear of deaths. Safe from any thread. Zero, with an
 * initialised mutex, is an empty registry. */
struct registry {
    pthread_mutex_t lock;
    struct registry_entry *entries;
    struct death_watch *watches;
    uint64_t deaths;
};

/* Forgets every VM, and leaves them running. */
void registry_clear(struct registry *registry);

/* Returns a reference, or NULL with ERROR_NOT_FOUND or ERROR_INVALID. */
struct vm *registry_find(struct registry *registry, const char *id, struct error *err);

/* Returns a reference to the VM that now has this one's id: `vm`, or one that was there. */
struct vm *registry_add(struct registry *registry, struct vm *vm, struct error *err);

/* Does nothing if it is not there. */
void registry_remove(struct registry *registry, const struct vm *vm);

/* References to some VMs. Zero is an empty list. */
struct vm_list {
    struct vm **items;
    size_t count;
};

/* Suits AUTO. */
void vm_list_free(struct vm_list *list);

int registry_list(struct registry *registry, struct vm_list *out, struct error *err);

/* Marks a VM dead, unless it is, and tells the watches. */
void registry_report_death(struct registry *registry, struct vm *vm, const char *reason);

struct death_watch {
    int fd; /* readable when there may be more */
    uint64_t seen;
    struct registry *registry;
    struct death_watch *next;
};

/* `watch` starts as zero, and stays in place until it is closed. */
int death_watch_open(struct death_watch *watch, struct registry *registry, struct error *err);

/* Suits AUTO. */
void death_watch_close(struct death_watch *watch);

/* The dead VMs that this watch has not yet been given. */
int death_watch_take(struct death_watch *watch, struct vm_list *out, struct error *err);
