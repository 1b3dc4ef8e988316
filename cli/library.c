#include "cli/library.h"

#include <dlfcn.h>
#include <string.h>

int library_load(const char *file, const char *const *names, void *pointers, struct error *err)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(err, ERROR_PRECONDITION, "%s must be installed: %s", file, dlerror());
    for (size_t i = 0; names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return error_set(err, ERROR_PRECONDITION, "%s is too old: it lacks %s", file, names[i]);
        memcpy((char *)pointers + i * sizeof(function), (const void *)&function, sizeof(function));
    }
    return 0;
}
