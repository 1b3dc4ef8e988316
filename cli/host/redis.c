#include "cli/host/redis.h"

#include "cli/host/probe.h"
#include "cli/host/process.h"
#include "lib/config/config.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"

#define SOCKET_NAME "redis.sock"

int redis_exec(struct error *err)
{
    char folder[PATH_MAX];
    if (file_path(folder, err, "%s/redis", config_run_dir()) < 0 ||
        process_lend_folder(folder, REDIS_USER, 3, err) < 0 || process_become(REDIS_USER, err) < 0)
        return -1;
    return process_exec((const char *[]){REDIS_PROGRAM, "--dir", PROCESS_FOLDER_3, "--port", "0",
                                         "--unixsocket", SOCKET_NAME, "--save", "", "--appendonly",
                                         "no", NULL},
                        err);
}

void redis_url(struct buffer *out)
{
    buffer_printf(out, "unix://%s/redis/" SOCKET_NAME, config_run_dir());
}

bool redis_is_healthy(int64_t deadline_ms)
{
    static const char ping[] = "PING\r\n";
    return probe_socket("redis/" SOCKET_NAME, ping, sizeof(ping) - 1, '+', deadline_ms);
}
