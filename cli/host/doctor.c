#include <stdio.h>

#include "cli/host/checks.h"
#include "cli/host/node.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

/* `failure` is NULL for a check that passed. */
static void print(const struct check *check, const struct error *failure)
{
    if (!failure) {
        printf("ok       %s\n", check->name);
        return;
    }
    printf("%-8s %s: %s\n", check->optional ? "warning" : "MISSING", check->name, failure->message);
    printf("         remedy: %s\n", check->remedy);
}

static json_t *describe(const struct check *check, const struct error *failure)
{
    return json_pack("{s:s, s:b, s:b, s:s, s:s}", "name", check->name, "ok", !failure, "required",
                     !check->optional, "problem", failure ? failure->message : "", "remedy",
                     failure ? check->remedy : "");
}

/* Only the vm service can run the self-tests, so this repeats what each running node found. */
static int report_vmms(bool as_json, json_t *results, struct error *err)
{
    struct error unreachable;
    json_auto_t *nodes = node_list(&unreachable);
    if (!nodes && !as_json)
        printf(
            "unknown  vmm: chosen by a self-test when Berth starts; ask again after 'berth up'\n");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *vmm = json_text(node, "vmm");
        const char *reason = json_text(node, *vmm ? "vmm_reason" : "progress");
        bool ok = *vmm && !json_is_true(json_object_get(node, "emulated"));
        if (!as_json) {
            printf("%-8s vmm: %s on node %s: %s\n", ok ? "ok" : "warning", *vmm ? vmm : "none",
                   json_text(node, "id"), reason);
            continue;
        }
        json_t *result = json_pack("{s:s, s:b, s:b, s:s, s:s, s:s, s:s, s:s}", "name", "vmm", "ok",
                                   ok, "required", false, "problem", ok ? "" : reason, "remedy",
                                   ok ? "" : "see the checks kvm and firecracker", "node",
                                   json_text(node, "id"), "vmm", vmm, "reason", reason);
        if (json_array_append_new(results, result) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    if (units_load(err) < 0)
        return -1;
    json_auto_t *results = json_array();
    bool fit = true;
    for (const struct check *check = checks; check < checks + check_count; check++) {
        struct error found = {0};
        const struct error *failure = check->run(&found) < 0 ? &found : NULL;
        text_make_utf8(found.message);
        fit &= !failure || check->optional;
        if (!call->json)
            print(check, failure);
        else if (json_array_append_new(results, describe(check, failure)) < 0)
            return error_no_memory(err);
    }
    if (report_vmms(call->json, results, err) < 0)
        return -1;
    if (call->json)
        output_json(results);
    return fit ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb doctor_verb = {
    .name = "doctor",
    .summary = "Check that this host can run Berth",
    .details = "Names each missing feature with its remedy, and exits with 1 if 'berth up' needs\n"
               "one of them. While Berth runs, also says which VMM it chose and why.\n"
               "It changes nothing.\n",
    .shows = true,
    .run = run,
};
