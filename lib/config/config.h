#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Settings: the environment first, then berth.conf in BERTH_HOME. docs/settings.md lists them. */

/* Reads berth.conf, if there is one. Call it once, before starting threads. */
int config_load(struct error *err);

/* The value, or `fallback` (which may be NULL) if it is unset or empty. Valid for good. */
const char *config_text(const char *key, const char *fallback);

/* The key of berth.conf's setting with this index, or NULL after the last. */
const char *config_file_key(size_t index);

/* Typed settings, written as quantity.h describes. An error names the key. */
int config_count(const char *key, uint64_t fallback, uint64_t least, uint64_t most, uint64_t *out,
                 struct error *err);
int config_bytes(const char *key, uint64_t fallback, uint64_t *out, struct error *err);
int config_ms(const char *key, uint64_t fallback, uint64_t *out, struct error *err);

/* BERTH_ROLE: whether this host has the services that run anywhere, a node's, or both. */
enum config_role {
    CONFIG_ROLE_ALL,
    CONFIG_ROLE_CONTROL,
    CONFIG_ROLE_NODE,
};
int config_role(enum config_role *out, struct error *err);

/* Absolute folders, valid after config_load(). */
const char *config_home(void);      /* BERTH_HOME */
const char *config_run_dir(void);   /* BERTH_RUN_DIR: a folder of sockets for each service */
const char *config_node_dir(void);  /* BERTH_NODE_DIR: what a node's programs share */
const char *config_share_dir(void); /* BERTH_SHARE_DIR: guest kernel, initramfs and base image */
const char *config_bin_dir(void);   /* where this program and its siblings are */

/* The file that the setting `key` names, or else `name` in the home. Returns `out`. */
const char *config_home_file(const char *key, const char *name, char out[PATH_MAX]);

/* The gRPC target of a service, such as "vm": BERTH_VM_GRPC, or its socket in the run folder. */
int config_grpc_target(const char *service, char out[PATH_MAX], struct error *err);

/* The Unix socket that the service listens on: its target, unless that is a TCP address. */
int config_grpc_socket(const char *service, char out[PATH_MAX], struct error *err);

/* The TCP address that it listens on as well: BERTH_VM_GRPC_LISTEN, or its target if that is one;
 * or NULL. */
const char *config_grpc_listen(const char *service);

#define CONFIG_KEY_SIZE 64

/* Writes the name of a service's own setting, such as BERTH_VM_GRPC, and returns `out`. */
const char *config_key(const char *service, const char *suffix, char out[CONFIG_KEY_SIZE]);
