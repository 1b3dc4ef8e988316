#pragma once

#include "services/api/e2b/call.h"

/* A sandbox as E2B sees it: running, paused or gone. */

#define SANDBOXES (&berth__v1__sandbox_service__descriptor)

/* How long a run lasts unless a request says otherwise. */
#define E2B_DEFAULT_TIMEOUT 300

/* The sandbox that the path names. One whose time is up counts as gone, or as paused, from that
 * moment, and not only when its timer has fired. */
int e2b_find_sandbox(struct e2b_call *call, Berth__V1__Sandbox **out, struct error *err);
bool e2b_is_gone(const Berth__V1__Sandbox *sandbox);
bool e2b_is_paused(const Berth__V1__Sandbox *sandbox);

/* True from a create or a resume until a pause has taken effect, even across a drain. */
bool e2b_has_run(const Berth__V1__Sandbox *sandbox);

/* False if it is to boot from its disk when it is resumed. */
bool e2b_keeps_memory(const Berth__V1__Sandbox *sandbox, const json_t *notes);

/* The body's "timeout", as a native lifetime. */
json_int_t e2b_lifetime(const struct e2b_call *call);

/* Checks the "pausedRetentionSeconds" of a body. */
int e2b_check_retention(const json_t *body, struct error *err);

/* Changes a sandbox's settings. Takes over `changes`, fields of UpdateSandboxRequest. */
int e2b_update(struct e2b_call *call, const char *sandbox_id, json_t *changes, struct error *err);

/* Deletes a sandbox that could not be set up. If this fails too, it still ends with its time. */
void e2b_discard(struct e2b_call *call, const char *sandbox_id);

/* Each gives a new reference, or NULL. */

/* What a client needs in order to use it, as create and connect reply. */
json_t *e2b_view_handle(struct e2b_call *call, const Berth__V1__Sandbox *sandbox,
                        struct error *err);

/* An item of a list. */
json_t *e2b_view_listed(const Berth__V1__Sandbox *sandbox, struct error *err);

/* Both, with its network and lifecycle. */
json_t *e2b_view_detail(struct e2b_call *call, const Berth__V1__Sandbox *sandbox,
                        struct error *err);
