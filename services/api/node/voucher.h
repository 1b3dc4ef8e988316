#pragma once

#include "services/api/node/machine.h"

/* Telling the credential service which node a sandbox is on, so that no other can ask for its
 * secrets. Each word has a number from one rising sequence, so one that comes late is ignored. The
 * local node calls by a Unix socket, and needs none. */

int voucher_issue(const struct api *api, const struct machine *machine,
                  const Berth__V1__SetNetworkPolicyRequest *network, struct error *err);

/* The same, but it does not wait for a vault that is down. */
int voucher_try_issue(const struct api *api, const struct machine *machine,
                      const Berth__V1__SetNetworkPolicyRequest *network, struct error *err);

/* Takes back the machine's, and leaves a later machine's alone. */
int voucher_revoke(const struct api *api, const struct machine *machine, const char *sandbox_id,
                   struct error *err);
