#pragma once

#include <protobuf-c/protobuf-c.h>

/* Counts through the methods of `services`, which ends with NULL, and round again. */
static inline const ProtobufCMethodDescriptor *
method_chosen(const ProtobufCServiceDescriptor *const *services, unsigned number)
{
    size_t i = 0;
    while (number >= services[i]->n_methods) {
        number -= services[i]->n_methods;
        i = services[i + 1] ? i + 1 : 0;
    }
    return &services[i]->methods[number];
}
