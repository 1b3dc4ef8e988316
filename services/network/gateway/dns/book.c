#include "services/network/gateway/dns/book.h"

#include <stdlib.h>
#include <string.h>

#include "lib/text/text.h"

struct entry {
    struct address address;
    char *name;
};

/* The oldest first. Pages past `count` are never touched, so they take no memory. */
struct book {
    size_t count;
    struct entry entries[BOOK_ENTRIES_MAX];
};

struct book *book_new(void)
{
    struct book *book = malloc(sizeof(*book));
    if (book)
        book->count = 0;
    return book;
}

void book_free(struct book *book)
{
    for (size_t i = 0; book && i < book->count; i++)
        free(book->entries[i].name);
    free(book);
}

static void remove_entry(struct book *book, size_t index)
{
    free(book->entries[index].name);
    book->count--;
    memmove(&book->entries[index], &book->entries[index + 1],
            (book->count - index) * sizeof(book->entries[0]));
}

void book_add(struct book *book, const char *name, const struct address *address)
{
    char *copy = strdup(name);
    if (!copy)
        return;
    const char *known;
    for (size_t cursor = 0; (known = book_next(book, address, &cursor));) {
        if (text_equal(known, name)) {
            remove_entry(book, cursor - 1);
            break;
        }
    }
    if (book->count == BOOK_ENTRIES_MAX)
        remove_entry(book, 0);
    book->entries[book->count++] = (struct entry){*address, copy};
}

const char *book_next(const struct book *book, const struct address *address, size_t *cursor)
{
    while (*cursor < book->count) {
        const struct entry *entry = &book->entries[(*cursor)++];
        if (address_equal(&entry->address, address))
            return entry->name;
    }
    return NULL;
}
