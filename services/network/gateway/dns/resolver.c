#include "services/network/gateway/dns/resolver.h"

#include <ares.h>
#include <poll.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/rules.h"

#define LOOKUPS_MAX 2048
#define SERVERS_MAX 8
#define TIMEOUT_MS 2000
#define TRIES 2

struct resolver {
    struct task task;
    struct watch watch; /* for all of c-ares's sockets, which run() polls itself */
    struct gateway *gateway;
    ares_channel channel;
    uint64_t generation;
    size_t pending;
};

struct lookup {
    struct resolver *resolver;
    struct task *task; /* NULL once dropped */
    ldns_rr_type type;
    enum lookup_status status;
    ldns_rr_list *records;
};

static void on_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    struct resolver *resolver = context;
    struct error ignored; /* it may be watched already */
    if (readable || writable)
        (void)loop_watch(resolver->task.loop, fd, &resolver->watch, &ignored);
}

/* Returns whether any socket was ready. */
static bool process_sockets(ares_channel channel)
{
    ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
    struct pollfd polled[ARES_GETSOCK_MAXNUM];
    unsigned wanted = (unsigned)ares_getsock(channel, sockets, ARES_GETSOCK_MAXNUM);
    nfds_t count = 0;
    for (unsigned i = 0; i < ARES_GETSOCK_MAXNUM; i++) {
        short events = (short)((wanted >> i & 1 ? POLLIN : 0) |
                               (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1 ? POLLOUT : 0));
        if (events)
            polled[count++] = (struct pollfd){.fd = sockets[i], .events = events};
    }
    if (count == 0 || poll(polled, count, 0) <= 0)
        return false;
    for (nfds_t i = 0; i < count; i++)
        ares_process_fd(channel, polled[i].revents & ~POLLOUT ? polled[i].fd : ARES_SOCKET_BAD,
                        polled[i].revents & POLLOUT ? polled[i].fd : ARES_SOCKET_BAD);
    return true;
}

static void run(struct task *task)
{
    struct resolver *resolver = CONTAINER_OF(task, struct resolver, task);
    if (process_sockets(resolver->channel))
        task_wake(task);
    else
        ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);

    struct timeval wait;
    if (ares_timeout(resolver->channel, NULL, &wait))
        task_set_timeout(task, wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1);
    else
        task_clear_timeout(task);
}

int resolver_start(struct gateway *gateway, struct error *err)
{
    struct resolver *resolver = gateway->resolver = calloc(1, sizeof(*resolver));
    if (!resolver)
        return error_no_memory(err);
    resolver->gateway = gateway;
    resolver->watch.task = &resolver->task;
    struct ares_options options = {
        .flags = ARES_FLAG_EDNS,
        .ednspsz = 1232,
        .timeout = TIMEOUT_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket,
        .sock_state_cb_data = resolver,
    };
    int result = ares_init_options(&resolver->channel, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ | ARES_OPT_TIMEOUTMS |
                                       ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    if (result != ARES_SUCCESS)
        return error_set(err, ERROR_INTERNAL, "set up c-ares: %s", ares_strerror(result));
    task_start(&resolver->task, &gateway->loop, run);
    return 0;
}

/* c-ares takes new servers only while it has no query under way. */
static void update_servers(struct resolver *resolver)
{
    if (resolver->generation == resolver->gateway->generation || resolver->pending > 0)
        return;
    const Berth__V1__EgressSettings *settings = resolver->gateway->rules->config->settings;
    struct ares_addr_port_node servers[SERVERS_MAX], *first = NULL;
    for (size_t i = settings->n_resolvers; i-- > 0;) {
        struct address address;
        if (i >= SERVERS_MAX || !address_parse(settings->resolvers[i]->address, &address))
            continue;
        int port = (int)settings->resolvers[i]->port;
        size_t skipped = address_is_v4(&address) ? ADDRESS_V4_OFFSET : 0;
        servers[i] = (struct ares_addr_port_node){.next = first,
                                                  .family = skipped ? AF_INET : AF_INET6,
                                                  .udp_port = port,
                                                  .tcp_port = port};
        memcpy(&servers[i].addr, address.bytes + skipped, sizeof(address.bytes) - skipped);
        first = &servers[i];
    }
    if (ares_set_servers_ports(resolver->channel, first) == ARES_SUCCESS)
        resolver->generation = resolver->gateway->generation;
}

static void lookup_free(struct lookup *lookup)
{
    ldns_rr_list_deep_free(lookup->records);
    free(lookup);
}

static void on_answer(void *context, int status, int timeouts, unsigned char *answer, int size)
{
    struct lookup *lookup = context;
    lookup->resolver->pending--;
    if (!lookup->task) {
        lookup_free(lookup);
        return;
    }
    task_wake(lookup->task);
    lookup->status = status == ARES_ENOTFOUND ? LOOKUP_NO_NAME
                     : status == ARES_ENODATA ? LOOKUP_ANSWERED
                                              : LOOKUP_FAILED;
    ldns_pkt *packet = NULL;
    if (status != ARES_SUCCESS || ldns_wire2pkt(&packet, answer, (size_t)size) != LDNS_STATUS_OK)
        return;
    lookup->status = LOOKUP_ANSWERED;
    lookup->records = ldns_pkt_rr_list_by_type(packet, lookup->type, LDNS_SECTION_ANSWER);
    ldns_pkt_free(packet);
}

struct lookup *lookup_start(struct resolver *resolver, const char *name, ldns_rr_type type,
                            struct task *task)
{
    struct lookup *lookup = resolver->pending < LOOKUPS_MAX ? malloc(sizeof(*lookup)) : NULL;
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.resolver = resolver, .task = task, .type = type};
    update_servers(resolver);
    resolver->pending++;
    /* Unlike ares_getaddrinfo(), this adds no search domain to the name that was judged. */
    ares_query(resolver->channel, name, LDNS_RR_CLASS_IN, (int)type, on_answer, lookup);
    task_wake(&resolver->task);
    return lookup;
}

enum lookup_status lookup_status(const struct lookup *lookup)
{
    return lookup->status;
}

const ldns_rr *lookup_record(const struct lookup *lookup, size_t index)
{
    return lookup->records ? ldns_rr_list_rr(lookup->records, index) : NULL;
}

bool lookup_address(const struct lookup *lookup, size_t index, struct address *out)
{
    const ldns_rr *record = lookup_record(lookup, index);
    const ldns_rdf *data = record ? ldns_rr_rdf(record, 0) : NULL;
    size_t size = lookup->type == LDNS_RR_TYPE_A ? sizeof(struct in_addr) : sizeof(out->bytes);
    if (!data || ldns_rdf_size(data) != size)
        return false;
    if (lookup->type == LDNS_RR_TYPE_A)
        *out = address_from_v4(ldns_rdf_data(data));
    else
        memcpy(out->bytes, ldns_rdf_data(data), size);
    return true;
}

void lookup_drop(struct lookup **lookup)
{
    struct lookup *dropped = TAKE(*lookup);
    if (dropped && dropped->status == LOOKUP_PENDING)
        dropped->task = NULL;
    else if (dropped)
        lookup_free(dropped);
}
