#pragma once

#include "lib/error/error.h"

/* Copies a file, or a folder with the files and folders in it, for its owner's eyes only. What is
 * missing, or goes meanwhile, is left out. Nothing is overwritten. */
int tree_copy(const char *from, const char *to, struct error *err);

/* Waits until all that was written to the file system of `folder` is on its disk. */
int tree_sync(const char *folder, struct error *err);
