#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "lib/log/log.h"
#include "lib/text/text.h"
#include "services/network/gateway/confine.h"
#include "services/network/gateway/dns/book.h"
#include "services/network/gateway/dns/resolver.h"
#include "services/network/gateway/dns/server.h"
#include "services/network/gateway/flow.h"
#include "services/network/gateway/link.h"
#include "services/network/gateway/listener.h"
#include "services/network/gateway/rules.h"
#include "services/network/gateway/tls/leaves.h"
#include "services/network/gateway/tls/tls.h"
#include "services/network/wire.h"

#define IDLE_MS 1000

static void apply_rules(struct gateway *gateway)
{
    const struct rules *rules = gateway->rules;
    gateway->upload.bytes_per_second = rules->max_bytes_per_second;
    gateway->download.bytes_per_second = rules->max_bytes_per_second;
    /* With no allow rule, the kernel itself refuses every connection. */
    struct error ignored;
    (void)wire_admit(WIRE_FD_TCP, !policy_is_closed(rules->policy), &ignored);
    leaves_renew(gateway->leaves);
}

/* Queues come and go with every read, so the heap keeps what is freed until things go quiet. */
static void tune_process(void)
{
    (void)mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    (void)mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    /* Or each freed queue would have malloc() merge the small blocks that it is about to reuse. */
    (void)mallopt(M_MXFAST, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int start(struct gateway *gateway, struct error *err)
{
    static struct listener flows, dns_connections;
    if (loop_open(&gateway->loop, err) < 0)
        return -1;
    meter_start(&gateway->upload, &gateway->loop);
    meter_start(&gateway->download, &gateway->loop);
    gateway->book = book_new();
    if (!gateway->book)
        return error_no_memory(err);
    if (link_start(gateway, WIRE_FD_SERVICE, apply_rules, err) < 0 ||
        tls_new(WIRE_FD_ANCHORS, &gateway->tls, err) < 0 || leaves_start(gateway, err) < 0 ||
        resolver_start(gateway, err) < 0 || dns_serve_udp(gateway, WIRE_FD_DNS_UDP, err) < 0 ||
        listener_start(&dns_connections, gateway, WIRE_FD_DNS_TCP, dns_accept, err) < 0 ||
        listener_start(&flows, gateway, WIRE_FD_TCP, flow_accept, err) < 0)
        return -1;
    return confine(err);
}

static void give_memory_back(struct task *task)
{
    if (task->expired)
        (void)malloc_trim(0);
}

static int serve(struct gateway *gateway, struct error *err)
{
    static struct task idle;
    task_start(&idle, &gateway->loop, give_memory_back);
    for (;;) {
        int runs = loop_turn(&gateway->loop, err);
        if (runs < 0)
            return -1;
        if (runs == 1 && idle.expired)
            task_clear_timeout(&idle);
        else if (runs > 0)
            task_set_timeout(&idle, IDLE_MS);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "--version"))
        return printf("berth-gateway %s\n", BERTH_VERSION) < 0;
    if (argc != 2 || argv[1][0] == '-') {
        (void)fputs("berth-gateway is started by berth-network, once for each sandbox\n", stderr);
        return EXIT_FAILURE;
    }

    /* The argument is the network's id, which is there only to be seen in a list of processes. */
    static struct gateway gateway;
    struct error err;
    tune_process();
    if (log_init("gateway", "info", &err) < 0 || start(&gateway, &err) < 0 ||
        serve(&gateway, &err) < 0)
        log_error("%s", err.message);
    return EXIT_FAILURE;
}
