#pragma once

#include "berth/v1/build.pb-c.h"
#include "services/api/e2b/call.h"

#define BUILDS (&berth__v1__build_service__descriptor)

/* The versions that a template's name and its tags point at. Each is called "NAME" or "NAME:TAG".
 */
int e2b_list_tags(struct e2b_call *call, const char *name, Berth__V1__ListTemplatesResponse **out,
                  struct error *err);

/* The tag of one of those. */
const char *e2b_tag_of(const Berth__V1__Template *template);
