#pragma once

/* The certificates that Berth adds. update-ca-certificates keeps what is in this folder. */
#define TRUST_OWN_PATH "/usr/local/share/ca-certificates/berth.crt"

/* For programs that would otherwise trust only the roots that they come with. */
struct trust_variable {
    const char *name;
    const char *path; /* NULL for the system's bundle */
};

/* The last has no name. */
extern const struct trust_variable trust_variables[];

/* Puts the PEM `certificates` in the system's bundle and its sources, in place of any that were put
 * there before. Returns the bundle's path, which is valid for good. `root` is as in etc.h. */
const char *trust_install(const char *root, const char *certificates);

/* Adds blank lines in the same way and takes them out again, unless it has added certificates. */
void trust_rehearse(const char *root);
