#pragma once

/* The two links between a guest and its network namespace. They are the same for every guest, so
 * that a snapshot restores anywhere. Stored snapshots depend on these values: never change one. */

#define GUESTNET_PREFIX_LENGTH 30

/* The guest's own network. The host's end is its default route and its DNS server. */
#define GUESTNET_EGRESS_TAP "egress"
#define GUESTNET_EGRESS_HOST_IP "169.254.77.1"
#define GUESTNET_EGRESS_GUEST_IP "169.254.77.2"
#define GUESTNET_EGRESS_HOST_MAC "02:be:00:00:4d:01"
#define GUESTNET_EGRESS_GUEST_MAC "02:be:00:00:4d:02"

/* The link on which the host calls the agent, which keeps it in a private namespace. */
#define GUESTNET_CONTROL_TAP "control"
#define GUESTNET_CONTROL_HOST_IP "169.254.78.1"
#define GUESTNET_CONTROL_GUEST_IP "169.254.78.2"
#define GUESTNET_CONTROL_HOST_MAC "02:be:00:00:4e:01"
#define GUESTNET_CONTROL_GUEST_MAC "02:be:00:00:4e:02"
/* Large frames, because each one costs an emulated guest far more than its bytes do. */
#define GUESTNET_CONTROL_MTU 65000
#define GUESTNET_AGENT_PORT 7071
