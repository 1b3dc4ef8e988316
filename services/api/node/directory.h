#pragma once

#include <stdbool.h>

#include "lib/rpc/client.h"
#include "lib/text/id.h"

struct api;

/* This replica's copy of the list of nodes, with its channels to them. Safe from any thread. */
struct directory;

/* The node that the api reaches by its own settings, as on a single host. */
#define NODE_LOCAL "local"
#define FINGERPRINT_SIZE 128

enum node_service {
    NODE_VM,
    NODE_NETWORK,
    NODE_VOLUME,
    NODE_SERVICE_COUNT,
};

int directory_new(struct directory **out, struct error *err);

/* Accepts NULL. No call to a node may be in progress. */
void directory_free(struct directory *directory);

/* Reads the nodes again. */
int directory_refresh(const struct api *api, struct error *err);

/* The channel lasts as long as the api. ERROR_UNAVAILABLE, at once, for a node that is silent. */
int node_stub(const struct api *api, const char *node_id, enum node_service service,
              struct rpc_stub *out, struct error *err);

/* As api_call() and api_call_long(). */
int node_call(const struct api *api, const char *node_id, enum node_service service,
              const char *method, const ProtobufCMessage *request, struct arena *arena,
              void *out_reply, struct error *err);
int node_call_long(const struct api *api, const char *node_id, enum node_service service,
                   const char *method, const ProtobufCMessage *request, struct arena *arena,
                   void *out_reply, struct error *err);

int node_not_found(const char *node_id, struct error *err);

/* Returns 1 if the node has been declared dead, and so runs no VM, or 0. */
int node_is_dead(const struct api *api, const char *node_id, struct error *err);

/* Any node that answers, for work on the object store. */
int directory_pick_node(const struct api *api, char out[ID_SIZE], struct error *err);

/* The kind of host that a new sandbox should be planned for: that of a node with room. */
int directory_pick_fingerprint(const struct api *api, char out[FINGERPRINT_SIZE],
                               struct error *err);
