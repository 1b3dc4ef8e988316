#include "guest/control/importer.h"

#include <sys/stat.h>

#include "guest/control/etc.h"
#include "guest/control/trust.h"
#include "lib/sys/cleanup.h"

#define IMPORTER_PATH "/usr/local/bin/berth-trust"
#define APT_SETTINGS "/etc/apt/apt.conf.d"

/* Both tools read one certificate from a file, and while authorities overlap there are several.
 * Each is named by its hash, so that one which stays is never missing for a moment. */
static const char script[] =
    "#!/bin/sh\n"
    "# Usage: berth-trust [JAVA_HOME...]\n"
    "# Makes Java, and NSS as Chromium reads it, trust Berth's certificate authorities.\n"
    "work=$(mktemp -d) || exit\n"
    "trap 'rm -r \"$work\"' EXIT\n"
    "awk -v to=\"$work/\" '/BEGIN/ { n++ } n { print >(to n) }' " TRUST_OWN_PATH " || exit\n"
    "for file in \"$work\"/*; do\n"
    "  [ ! -f \"$file\" ] || mv \"$file\" \"$work/berth-$(sha256sum <\"$file\" | cut -c1-16)\"\n"
    "done\n"
    "status=0\n"
    "nss_list() { certutil -d \"sql:$store\" -L; }\n"
    "nss_add() { certutil -d \"sql:$store\" -A -n \"$1\" -t C,, -i \"$work/$1\"; }\n"
    "nss_remove() { certutil -d \"sql:$store\" -D -n \"$1\"; }\n"
    "java_tool() { \"$jdk/bin/keytool\" \"$@\" -keystore \"$store\" -storepass changeit; }\n"
    "java_list() { java_tool -list; }\n"
    "java_add() { java_tool -importcert -noprompt -alias \"$1\" -file \"$work/$1\"; }\n"
    "java_remove() { java_tool -delete -alias \"$1\"; }\n"
    "update() {\n"
    "  held=$(\"$1\"_list | grep -Eo '^berth-[0-9a-f]{16}')\n"
    "  for name in $(ls \"$work\"); do\n"
    "    case $held in *\"$name\"*) ;; *) \"$1\"_add \"$name\" || status=1 ;; esac\n"
    "  done\n"
    "  for name in $held; do [ -f \"$work/$name\" ] || \"$1\"_remove \"$name\" || status=1; done\n"
    "}\n"
    "for jdk; do\n"
    "  [ -x \"$jdk/bin/keytool\" ] || { echo \"$jdk has no bin/keytool\" >&2; exit 1; }\n"
    "done\n"
    "if [ $# = 0 ]; then\n"
    "  for home in /root /home/*; do\n"
    "    command -v certutil >/dev/null && [ -d \"$home\" ] || continue\n"
    "    store=$home/.pki/nssdb\n"
    "    mkdir -p \"$store\"\n"
    "    [ -e \"$store/cert9.db\" ] || certutil -d \"sql:$store\" -N --empty-password\n"
    "    update nss\n"
    "    chown -hR \"$(stat -c %u:%g \"$home\")\" \"$home/.pki\"\n"
    "  done\n"
    "  set -- \"$JAVA_HOME\" /usr/lib/jvm/* /usr/java/* /opt/java/* /opt/*jdk* \\\n"
    "    /root/.sdkman/candidates/java/*\n"
    "fi\n"
    "for jdk; do\n"
    "  for store in \"$jdk/lib/security/cacerts\" \"$jdk/jre/lib/security/cacerts\"; do\n"
    "    [ ! -x \"$jdk/bin/keytool\" ] || [ ! -f \"$store\" ] || update java\n"
    "  done\n"
    "done\n"
    "exit $status\n";

static const char apt_hook[] =
    "DPkg::Post-Invoke { \"" IMPORTER_PATH " >/dev/null 2>&1 || true\"; };\n";

/* Starting a shell would slow every create, so it takes one of these. */
static const char *const signs_of_stores[] = {
    "/usr/bin/certutil", "/usr/bin/keytool", "/usr/lib/jvm",
    "/usr/java",         "/opt/java",        "/root/.sdkman",
};

void importer_install(void)
{
    etc_write("", IMPORTER_PATH, script);
    (void)chmod(IMPORTER_PATH, 0755);
    if (access(APT_SETTINGS, F_OK) == 0)
        etc_write("", APT_SETTINGS "/90berth-trust", apt_hook);
}

const char *importer_script(void)
{
    for (size_t i = 0; i < COUNT_OF(signs_of_stores); i++) {
        if (access(signs_of_stores[i], F_OK) == 0)
            return script;
    }
    return NULL;
}
