#pragma once

#include <stdint.h>

#include "berth/v1/guest.pb-c.h"
#include "lib/error/error.h"
#include "services/vm/guest/channel.h"

/* What the vm service itself asks of an agent. Each call blocks until its deadline (see clock.h)
 * at most, and is safe to repeat. */

/* Waits until the agent of a booting guest answers. Breaking the channel ends the wait. */
int guest_await(struct guest_channel *channel, int64_t deadline_ms, struct error *err);

/* Sets the clock and reseeds the random generator. Then gives the guest `identity`, unless that is
 * NULL, and grows its root file system to `disk_bytes`, unless that is zero. The VMM must already
 * have told the guest of the larger disk. */
int guest_configure(struct guest_channel *channel, const Berth__V1__Identity *identity,
                    uint64_t disk_bytes, int64_t deadline_ms, struct error *err);

/* The same, as the first call after a restore: it also resets the guest's outside connections. */
int guest_configure_restored(struct guest_channel *channel, const Berth__V1__Identity *identity,
                             uint64_t disk_bytes, int64_t deadline_ms, struct error *err);

int guest_set_clock(struct guest_channel *channel, int64_t deadline_ms, struct error *err);

/* For both, the VMM must already have told the guest of the drive's size. */
int guest_mount_drive(struct guest_channel *channel, const Berth__V1__AgentDrive *drive,
                      int64_t deadline_ms, struct error *err);
int guest_grow_drive(struct guest_channel *channel, const Berth__V1__AgentDrive *drive,
                     int64_t deadline_ms, struct error *err);

/* Has the guest write its caches to disk. */
int guest_sync(struct guest_channel *channel, int64_t deadline_ms, struct error *err);

/* Takes the guest through the paths of guest_configure() and of a command, leaving no trace. */
int guest_exercise(struct guest_channel *channel, int64_t deadline_ms, struct error *err);
