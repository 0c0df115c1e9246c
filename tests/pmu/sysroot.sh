#!/bin/sh
# Unpacks Debian's arm64 libraries, kernel, busybox and perf into a folder: sysroot.sh FOLDER.
# It uses this machine's apt sources, but a state of its own, so it needs no root.
set -eu

mkdir -p "$1"
root=$(realpath "$1")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/debs"
touch "$state/status"
cat >"$state/apt.conf" <<END
APT::Architecture "arm64";
#clear APT::Architectures;
APT::Architectures { "arm64"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::State::lists "$state/lists";
Dir::State::status "$state/status";
Dir::Cache "$state";
Dir::Cache::pkgcache "packages.bin";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END

arm64_apt() {
    apt-get -c "$state/apt.conf" -q "$@"
}

echo "Fetching Debian's arm64 packages into $1"
libraries=$("$(dirname "$0")/../../scripts/packages.sh" list build | tr ' ' '\n' | grep -e '-dev$')
arm64_apt -q update || echo "some of apt's sources have no arm64 packages" >&2
# The cloud kernel needs no modules to reach a disk.
# shellcheck disable=SC2086 # a list of words
if ! arm64_apt --simulate install $libraries busybox-static linux-perf linux-image-cloud-arm64 \
    >"$state/plan"; then
    echo "make test-pmu needs apt sources that offer Debian's arm64 packages" >&2
    exit 1
fi

# Nothing is installed, so the tools that these depend on are of no use.
cd "$state/debs"
awk '$1 == "Inst" && $2 ~ /^(lib|zlib|linux-(libc|perf|image-[0-9])|busybox)/ { print $2 }' \
    "$state/plan" | xargs apt-get -c "$state/apt.conf" -qq download
for kernel in linux-image-*.deb; do
    # tar stops before the modules, and dpkg-deb would complain of the closed pipe.
    dpkg-deb --fsys-tarfile "$kernel" 2>/dev/null |
        tar -xO --wildcards --occurrence=1 './boot/vmlinuz-*' >"$root/kernel"
    rm "$kernel"
done
printf '%s\n' ./*.deb | xargs -P "$(nproc)" -I {} dpkg-deb --extract {} "$root"

# A link to /lib/... would take the linker to this machine's own libraries.
find "$root" -type l -lname '/*' -printf '%l %p\n' | while read -r destination link; do
    ln -sfnr "$root$destination" "$link"
done
