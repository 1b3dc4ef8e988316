#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

/* The oldest version of the guest protocol that can carry `request`. An agent ignores a field that
 * it does not know but refuses a version, so an old one fails the call instead of doing half of it.
 * `*out_field` names the field that needs that version, or is NULL for the first. */
uint32_t guest_version_for(const ProtobufCMessage *request, const char **out_field);
