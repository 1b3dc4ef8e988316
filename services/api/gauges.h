#pragma once

#include "lib/error/error.h"

/* The api's `measure` hook. Its numbers are the whole cluster's, and so alike on every replica. */
int gauges_measure(void *context, struct error *err);
