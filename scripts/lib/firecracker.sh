# shellcheck shell=bash
# For scripts that run Berth from build/stage. Source it after common.sh.

# On a host with KVM, points the settings at the pinned release, unless the caller names another.
# shellcheck disable=SC2154 # common.sh sets root
use_firecracker() {
    local folder=$root/build/firecracker
    mkdir -p "$folder"
    # What the host's own home names is for that home alone.
    BERTH_HOME=$folder "$root/scripts/install-firecracker" "$folder" ||
        say "Warning: Firecracker was not installed, so it is left out"
    if [[ -z ${BERTH_FIRECRACKER:-} && -x $folder/jailer ]]; then
        export BERTH_FIRECRACKER=$folder/firecracker BERTH_JAILER=$folder/jailer
    fi
}
