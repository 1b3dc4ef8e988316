#pragma once

#include <jansson.h>

#include "lib/arena/arena.h"

/* What E2B's calls say of a sandbox beyond its native fields. It is kept in the sandbox's
 * annotation, as a JSON object with "e2b": 1 for a version, and:
 *
 *   template              the name that it was created from
 *   network               as it was given, but without `rules`
 *   sealedRules           those, which may hold credentials
 *   awaitsRules           true from its creation until those are in place
 *   allowInternetAccess, autoResume, autoPauseMemory   as they were given
 *   pausedSandbox, pausedEpoch, pausedMemory   a pause that differed from `autoPauseMemory`
 */

/* A new reference. An annotation that is not ours gives notes with only the version. */
json_t *notes_parse(const char *annotation);

/* NULL when out of memory. */
char *notes_format(const json_t *notes, struct arena *arena);
