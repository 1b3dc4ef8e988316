# shellcheck shell=bash
# For recipes that install Debian.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Usage: bootstrap SCRATCH TARGET [MMDEBSTRAP_OPTION...]
# Installs a minimal Debian 12 from the host's own mirror, without manuals or translations.
bootstrap() {
    local scratch=$1 target=$2 isolate=(unshare --mount)
    shift 2
    need_root

    debian_archives | awk '$2 ~ /^bookworm/ { print "deb", $1, $2, "main" }' >"$scratch/apt.list"
    [[ -s $scratch/apt.list ]] || die "this host's apt has no Debian 12 archive: run apt-get update"
    # The host's apt settings, such as a proxy, may be needed to reach its mirror.
    apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date |
        grep -v ' "";$' >"$scratch/apt.conf" || true

    # Its own mount namespace, where there can be one, so that an interrupted run leaves no mount.
    "${isolate[@]}" true 2>/dev/null || isolate=()
    TMPDIR=$scratch "${isolate[@]}" mmdebstrap --mode=root --variant=minbase "$@" \
        --aptopt="$scratch/apt.conf" --aptopt='Acquire::Retries "3"' \
        --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-include=/usr/share/man/man[1-9]' \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --dpkgopt='path-include=/usr/share/doc/apt/examples/*' \
        bookworm "$target" - <"$scratch/apt.list"
}
