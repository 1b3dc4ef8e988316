#include "lib/rpc/access.h"

#include <stddef.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define ANY NULL

/* Who may call what over TCP. Whatever is not here is refused. docs/integrators.md has a copy. */
static const struct permit {
    const char *server;
    const char *caller;
    const char *service;
    const char *method;
} permits[] = {
    // clang-format off
    /* server      caller               service                                     method */
    {ANY,          ANY,                 "grpc.health.v1.Health",                    ANY},
    {ANY,          ANY,                 "grpc.reflection.v1.ServerReflection",      ANY},
    {ANY,          ANY,                 "grpc.reflection.v1alpha.ServerReflection", ANY},

    /* The api sequences all work, but cannot ask for a secret. */
    {"vm",         "api",               ANY,                                        ANY},
    {"network",    "api",               ANY,                                        ANY},
    {"volume",     "api",               ANY,                                        ANY},
    {"template",   "api",               ANY,                                        ANY},
    {"credential", "api",               "berth.v1.CredentialService",               ANY},

    /* The credential service also holds these to the sandboxes that are placed with the caller. */
    {"credential", "network",           "berth.v1.InjectionService",                ANY},
    {"credential", "network",           "berth.v1.CredentialService",               "ResolveGrants"},
    {"credential", "network",           "berth.v1.CredentialService",               "IssueCertificate"},
    {"credential", "network",           "berth.v1.CredentialService",               "RecordRefusals"},
    {"credential", "injector",          "berth.v1.InjectionService",                ANY},
    {"credential", "injector",          "berth.v1.CredentialService",               "ResolveGrants"},
    {"credential", "injector",          "berth.v1.CredentialService",               "IssueCertificate"},
    {"credential", "injector",          "berth.v1.CredentialService",               "RecordRefusals"},

    /* A node joins and leaves under the name in its certificate. */
    {"api",        "vm",                "berth.v1.MembershipService",               ANY},
    {"api",        "network",           "berth.v1.MembershipService",               "Leave"},
    {"api",        "volume",            "berth.v1.MembershipService",               "Leave"},

    /* An integrator stands in for the api towards one service. */
    {"vm",         "vm-client",         ANY,                                        ANY},
    {"network",    "network-client",    ANY,                                        ANY},
    {"volume",     "volume-client",     ANY,                                        ANY},
    {"template",   "template-client",   ANY,                                        ANY},
    {"credential", "credential-client", "berth.v1.CredentialService",               ANY},

    /* The public API, where each call needs an API key as well. */
    {"api",        "api-client",        "berth.v1.SandboxService",                  ANY},
    {"api",        "api-client",        "berth.v1.ProcessService",                  ANY},
    {"api",        "api-client",        "berth.v1.FileService",                     ANY},
    {"api",        "api-client",        "berth.v1.PortService",                     ANY},
    {"api",        "api-client",        "berth.v1.TokenService",                    ANY},
    {"api",        "api-client",        "berth.v1.TunnelService",                   ANY},
    {"api",        "api-client",        "berth.v1.BuildService",                    ANY},
    {"api",        "api-client",        "berth.v1.NamedVolumeService",              ANY},
    {"api",        "api-client",        "berth.v1.SecretService",                   ANY},
    {"api",        "api-client",        "berth.v1.AuditService",                    ANY},
    {"api",        "api-client",        "berth.v1.TenancyService",                  ANY},
    {"api",        "api-client",        "berth.v1.PlatformService",                 ANY},
    // clang-format on
};

static bool fits(const char *wanted, const char *given)
{
    return wanted == ANY || text_equal(wanted, given);
}

bool access_allows(const char *server, const char *caller, const char *service, const char *method)
{
    for (const struct permit *at = permits; at < permits + COUNT_OF(permits); at++) {
        if (fits(at->server, server) && fits(at->caller, caller) && fits(at->service, service) &&
            fits(at->method, method))
            return true;
    }
    return false;
}
