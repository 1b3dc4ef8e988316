#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* Each project's certificate authorities. Handlers for the calls that credential.proto describes.
 */

int authority_get_bundle(struct rpc_call *call, const Berth__V1__ProjectRef *request,
                         Berth__V1__TrustBundle *reply, struct error *err);

int authority_issue(struct rpc_call *call, const Berth__V1__IssueCertificateRequest *request,
                    Berth__V1__IssuedCertificate *reply, struct error *err);

/* Returns only once every replica's bundle has the new authority. */
int authority_replace(struct rpc_call *call, const Berth__V1__ReplaceAuthorityRequest *request,
                      Berth__V1__AuthorityRotation *reply, struct error *err);
