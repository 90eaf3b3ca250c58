#!/usr/bin/env bash
# Runs a private systemd until standard input ends: boot.sh FOLDER CGROUP CONSOLE.
#
# systemd sees FOLDER's etc/, run/ and var/ as its own, has a /dev with no hardware in it, and gets
# the new cgroup CGROUP as the root of its tree. The root file system and the kernel's settings are
# read-only to it. It logs to the terminal CONSOLE. FOLDER and CGROUP are removed at the end, even
# if the caller was killed.
set -euo pipefail

# This runs as the first process of the new namespaces, so no mount here is seen outside.
become_systemd() {
    mount() { command mount --no-mtab --no-canonicalize "$@"; }
    mount --bind -o ro /proc/sys /proc/sys
    mount --bind proc/devices /proc/devices
    mount -t sysfs -o ro sysfs /sys
    mount -t cgroup2 cgroup2 /sys/fs/cgroup

    mkdir dev
    mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/{null,zero,full,random,urandom} dev
    touch dev/console
    mount --bind "$1" dev/console
    mount --move dev /dev

    for each in etc run var; do mount --bind $each /$each; done
    mount -t tmpfs tmpfs /tmp
    mount -o remount,bind,ro /
    cd /
    touch /run/test/isolated
    # With these capabilities, systemd would load kernel modules, and could set the host's clock.
    exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio --inh-caps=-all \
        env -i container=other LD_LIBRARY_PATH=/run/test/systemd \
        SYSTEMD_UNIT_PATH=/run/test/units/system \
        SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none \
        /run/test/systemd/systemd --system --log-target=console --log-color=no --show-status=no
}

clean_up() {
    # unshare takes systemd with it, and the kernel then kills the rest of the namespace.
    kill -KILL "$unshare" || true
    wait "$unshare" || true
    while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.02; done
    find "$cgroup" -depth -type d -delete
    rm -rf --one-file-system "$folder"
} 2>/dev/null

if (($$ == 1)); then become_systemd "$1"; fi

folder=$1 cgroup=$2 console=$3
cd "$folder"
mkdir "$cgroup"
(
    echo $BASHPID >"$cgroup/cgroup.procs"
    exec unshare --fork --kill-child --pid --mount --mount-proc --propagation private \
        --net --ipc --uts --cgroup bash "$0" "$console"
) </dev/null &
unshare=$!
trap clean_up EXIT
while kill -0 "$unshare" 2>/dev/null; do
    # A status above 128 is the timeout, and any other failure is the end of the input.
    read -r -t 0.2 || (($? > 128)) || break
done
