#pragma once

#include "lib/error/error.h"

/* Answers --drain: asks the api to empty this node, and waits until it has. */
int drain_node(void *context, struct error *err);
