#include "lib/sys/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

void random_fill(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(getrandom((char *)out + done, size - done, 0));
        if (count < 0)
            abort();
        done += (size_t)count;
    }
}
