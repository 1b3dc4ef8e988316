#pragma once

#include "berth/v1/template.pb-c.h"
#include "services/api/journal/operation.h"
#include "services/api/node/capture.h"
#include "services/api/node/command.h"

/* Carrying out the template service's plans for bases. */

/* As in PlanBaseRequest. Any of these may be left out, but for one of `template` and `version`. */
struct base_choice {
    const char *project_id;
    const char *template;
    const char *version;
    const Berth__V1__Shape *shape;
    const char *fingerprint;  /* of the hosts that it is for; by default, of a node with room */
    struct patience patience; /* with the template's readiness check */
    bool may_recall;          /* see usual_plan.h */
};

/* Asks which base serves that choice. */
int base_plan(struct api *api, const struct base_choice *choice, struct arena *arena,
              Berth__V1__BasePlan **out, struct error *err);

/* Returns that base's snapshot, after booting it if nobody has yet. */
int base_ensure(struct operation *operation, const struct base_choice *choice,
                char out_snapshot_id[ID_SIZE], struct error *err);

/* Returns the image that a plan's base is booted from, after storing it if it is an installed one.
 */
int base_ensure_image(struct operation *operation, const Berth__V1__BasePlan *plan,
                      char out_snapshot_id[ID_SIZE], struct error *err);

/* How to store a version's image so that those find it. The caller adds where it comes from. */
struct capture_plan base_image_plan(struct operation *operation,
                                    const Berth__V1__Template *version);

/* Makes the base of a template's default size. Its request is a PlanBaseRequest. */
extern const struct operation_kind base_operation;
