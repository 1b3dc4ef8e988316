#pragma once

#include "services/api/journal/operation.h"

#define CREATE_REASON_POOLED "taken from the warm pool"

/* Gives a new sandbox a running machine. See admission.h for how it begins. */
extern const struct operation_kind create_operation;
