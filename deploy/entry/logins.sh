# shellcheck shell=bash
# Generated passwords. Each server makes its own when it first starts, and leaves it in a volume
# that only its clients mount.

set -euo pipefail
logins=/etc/berth/logins

# Prints the password in the volume NAME, making one if there is none.
password() {
    local file=$logins/$1/password
    if [[ ! -s $file ]]; then
        od --address-radix=n --format=x1 --read-bytes=24 /dev/urandom | tr -d ' \n' >"$file.new"
        sync "$file.new"
        mv "$file.new" "$file"
    fi
    cat "$file"
}
