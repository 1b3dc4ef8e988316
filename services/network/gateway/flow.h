#pragma once

#include "services/network/gateway/gateway.h"

/* Takes a TCP connection of the guest's, finds out what it is, and carries it or refuses it. */
void flow_accept(struct gateway *gateway, int fd);
