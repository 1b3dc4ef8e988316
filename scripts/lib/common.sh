# shellcheck shell=bash
# What every script starts with. Source it.

set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${BERTH_CACHE_DIR:-/var/cache/berth}
export root cache

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

need_root() {
    ((EUID == 0)) || die "this needs root: run it with sudo"
}

# Prints "URI SUITE" for each of Debian's own archives among this host's apt sources.
debian_archives() {
    # shellcheck disable=SC2016 # apt expands these itself
    apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
        'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u
}

# Copies a file unless it is there already. It is renamed into place, so a running program that has
# the old one open is not disturbed.
place() {
    local from=$1 to=$2
    [[ $from -nt $to || $from -ot $to ]] || return 0
    cp --preserve=mode,timestamps --sparse=always --reflink=auto "$from" "$to.new"
    mv "$to.new" "$to"
}
