#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "cli/library.h"

#define LIBARCHIVE_CALLS(X)                                                                        \
    X(archive_entry_clear)                                                                         \
    X(archive_entry_copy_pathname)                                                                 \
    X(archive_entry_copy_stat)                                                                     \
    X(archive_entry_copy_symlink)                                                                  \
    X(archive_entry_free)                                                                          \
    X(archive_entry_hardlink)                                                                      \
    X(archive_entry_linkify)                                                                       \
    X(archive_entry_linkresolver_free)                                                             \
    X(archive_entry_linkresolver_new)                                                              \
    X(archive_entry_linkresolver_set_strategy)                                                     \
    X(archive_entry_mode)                                                                          \
    X(archive_entry_mtime)                                                                         \
    X(archive_entry_new)                                                                           \
    X(archive_entry_pathname)                                                                      \
    X(archive_entry_symlink)                                                                       \
    X(archive_error_string)                                                                        \
    X(archive_read_data)                                                                           \
    X(archive_read_free)                                                                           \
    X(archive_read_new)                                                                            \
    X(archive_read_next_header)                                                                    \
    X(archive_read_open)                                                                           \
    X(archive_read_support_format_tar)                                                             \
    X(archive_write_close)                                                                         \
    X(archive_write_data)                                                                          \
    X(archive_write_free)                                                                          \
    X(archive_write_header)                                                                        \
    X(archive_write_new)                                                                           \
    X(archive_write_open)                                                                          \
    X(archive_write_set_bytes_in_last_block)                                                       \
    X(archive_write_set_bytes_per_block)                                                           \
    X(archive_write_set_format_gnutar)

struct libarchive {
    LIBARCHIVE_CALLS(LIBRARY_POINTER)
};

static inline int libarchive_load(struct libarchive *out, struct error *err)
{
    static const char *const names[] = {LIBARCHIVE_CALLS(LIBRARY_NAME) NULL};
    return library_load("libarchive.so.13", names, out, err);
}
