#pragma once

#include "cli/verb.h"

/* Each is defined in the file of its name, and listed in cli/main.c. */

extern const struct verb berth_verb; /* the root, in cli/main.c */

extern const struct verb audit_verb;
extern const struct verb cert_verb;
extern const struct verb checkpoint_verb;
extern const struct verb completion_verb;
extern const struct verb cp_verb;
extern const struct verb create_verb;
extern const struct verb events_verb;
extern const struct verb exec_verb;
extern const struct verb fork_verb;
extern const struct verb key_verb;
extern const struct verb kill_verb;
extern const struct verb logs_verb;
extern const struct verb ls_verb;
extern const struct verb mcp_verb;
extern const struct verb manual_verb;
extern const struct verb metrics_verb;
extern const struct verb node_verb;
extern const struct verb org_verb;
extern const struct verb pause_verb;
extern const struct verb policy_verb;
extern const struct verb port_verb;
extern const struct verb project_verb;
extern const struct verb ps_verb;
extern const struct verb rm_verb;
extern const struct verb rollback_verb;
extern const struct verb run_verb;
extern const struct verb secret_verb;
extern const struct verb set_verb;
extern const struct verb show_verb;
extern const struct verb suspend_verb;
extern const struct verb template_verb;
extern const struct verb token_verb;
extern const struct verb volume_verb;
extern const struct verb wake_verb;
extern const struct verb watch_verb;
