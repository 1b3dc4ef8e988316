#pragma once

#include <stdbool.h>

#include "berth/v1/template.pb-c.h"
#include "lib/error/error.h"

/* What a recipe may say. */

#define RECIPE_NAME_MAX 63

bool recipe_is_name(const char *text);

/* Each failure is ERROR_INVALID, and names the field. */
int recipe_check(const Berth__V1__Recipe *recipe, struct error *err);

int recipe_check_tags(char *const *tags, size_t count, struct error *err);
