#pragma once

#include "lib/error/error.h"

/* The api's `confine` hook. */
int confinement_enter(struct error *err);
