#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A circular list. A head needs list_init(); a member's link starts as zero, which is unlinked. */
struct list {
    struct list *previous, *next;
};

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Visits each link. The body may remove that link, but no other. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list * (link) = (head)->next, *next_ = (link)->next; (link) != (head);             \
         (link) = next_, next_ = (link)->next)

static inline void list_init(struct list *head)
{
    head->previous = head->next = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

/* Does nothing to a link that is already in a list. */
static inline void list_append(struct list *head, struct list *link)
{
    if (link->next)
        return;
    *link = (struct list){head->previous, head};
    head->previous->next = link;
    head->previous = link;
}

/* Does nothing to a link that is in none. */
static inline void list_remove(struct list *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct list){0};
}
