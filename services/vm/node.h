#pragma once

#include "services/vm/fence.h"
#include "services/vm/host.h"
#include "services/vm/member.h"
#include "services/vm/reconcile.h"

/* The context of the vm service's calls. */
struct node {
    struct arena arena;
    struct host host;
    struct registry registry;
    struct reconciler *reconciler;
    /* Both NULL unless the node is one of a cluster. */
    struct member *member;
    struct fence *fence;
};
