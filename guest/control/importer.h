#pragma once

/* Java and NSS, which Chromium reads, keep their trust in stores that only their own tools can
 * write. `berth-trust` is a shell script that copies Berth's certificates into them. */

/* Puts it on the PATH and has apt run it, for tools that arrive after the certificates. */
void importer_install(void);

/* Its text, or NULL if the guest shows no sign of either kind of store. */
const char *importer_script(void);
