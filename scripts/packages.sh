#!/bin/sh
# The packages that the project needs, by purpose: apt's on Debian and Ubuntu, dnf's on Fedora.
#
#   packages.sh check          name the build's missing libraries and fail; install nothing
#   packages.sh install SET... install what is missing, and remove nothing, of the sets:
#                              build test test-all fuzz lint pmu bench portable
#   packages.sh list SET       print its packages
set -eu

# Each library's header, and the packages that hold it: Debian's, then Fedora's.
libraries='glib.h:libglib2.0-dev:glib2-devel
    libelf.h:libelf-dev:elfutils-libelf-devel
    elfutils/libdw.h:libdw-dev:elfutils-devel
    libunwind-dynamic.h:libunwind-dev:libunwind-devel
    curses.h:libncurses-dev:ncurses-devel
    sqlite3.h:libsqlite3-dev:sqlite-devel
    jansson.h:libjansson-dev:jansson-devel
    Zydis/Zydis.h:libzydis-dev:zydis-devel
    capstone/capstone.h:libcapstone-dev:capstone-devel
    libiberty/demangle.h:libiberty-dev:binutils-devel
    seccomp.h:libseccomp-dev:libseccomp-devel
    zstd.h:libzstd-dev:libzstd-devel
    lzma.h:liblzma-dev:xz-devel
    zlib.h:zlib1g-dev:zlib-devel
    libdeflate.h:libdeflate-dev:libdeflate-devel'
oldest_glib=2.68

# LLVM's libunwind, which libc++-dev needs, cannot be installed beside libunwind-dev. Where it is
# there, the other is unpacked into this folder instead, in which the Makefile looks.
unpacked=$(dirname "$0")/../build/libunwind

is_ubuntu() {
    grep -qs '^ID.*ubuntu' /etc/os-release
}

uses_dnf() {
    command -v dnf >/dev/null && ! command -v apt-get >/dev/null
}

# Of an entry in $libraries.
package_for() {
    names=${1#*:}
    if uses_dnf; then echo "${names#*:}"; else echo "${names%:*}"; fi
}

# Packages that the tests skip without, and that not every release has, end in a question mark.
apt_packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev make pkg-config
        for library in $libraries; do package_for "$library"; done
        ;;
    test)
        echo check python3 tmux g++ clang lld binutils dwz gdb valgrind sqlite3 zstd man-db zsh \
            xz-utils gfortran rustc 'libc6-dbg?'
        if is_ubuntu; then echo "linux-tools-$(uname -r)?"; else echo 'linux-perf?'; fi
        ;;
    test-all)
        echo git 'golang-go?' 'nodejs?' 'python3-dbg?' 'default-jdk-headless?'
        apt_packages_of portable
        is_ubuntu || echo 'chromium?' # Ubuntu's is a snap, which cannot read our files
        ;;
    portable) echo dpkg-dev libbz2-dev ncurses-base ncurses-bin ;;
    fuzz) echo libclang-rt-dev ;;
    lint) echo clang-format clang-tidy shellcheck ;;
    pmu) echo qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio pkg-config python3 ;;
    bench)
        echo librados2 librados2-dbg librados-dev 'redis-server?' 'redis-tools?' time perl bzip2 \
            gzip mawk jq lz4 bc libbenchmark-dev dpkg-dev tcl libpython3-dev llvm pigz ffmpeg python3-numpy
        ;;
    esac
}

# Fails for the sets that are known only by Debian's names.
dnf_packages_of() {
    case $1 in
    build)
        echo gcc glibc-devel make pkgconfig
        for library in $libraries; do package_for "$library"; done
        ;;
    test)
        echo check-devel python3 tmux gcc-c++ clang lld binutils dwz gdb valgrind sqlite zstd \
            man-db zsh xz gcc-gfortran rust perf glibc-static libstdc++-static
        ;;
    lint) echo clang-tools-extra ShellCheck ;;
    *) echo "dnf's names for the set \"$1\" are not known: see apt's in $0" >&2 && return 1 ;;
    esac
}

packages_of() {
    if uses_dnf; then dnf_packages_of "$1"; else apt_packages_of "$1"; fi
}

has_header() {
    # shellcheck disable=SC2086 # both are lists of words
    echo "#include <$1>" | ${CC:-cc} $flags -E - >/dev/null 2>&1 && return 0
    [ "$1" = libiberty/demangle.h ] && has_header demangle.h # as on Fedora and RHEL
}

check_glib() {
    "$pkg_config" --atleast-version=$oldest_glib glib-2.0 && return 0
    echo "ipcprof needs GLib $oldest_glib or later, not $("$pkg_config" --modversion glib-2.0)" >&2
    echo "\"make portable\" on a newer system gives an executable that runs here" >&2
    return 1
}

check() {
    pkg_config=${PKG_CONFIG:-pkg-config}
    missing=
    if ! command -v "$pkg_config" >/dev/null; then
        missing=" $(package_for :pkg-config:pkgconfig)"
    fi
    flags=$("$pkg_config" --cflags glib-2.0 2>/dev/null || true)
    for library in $libraries; do
        has_header "${library%%:*}" || missing="$missing $(package_for "$library")"
    done
    [ -n "$missing" ] || { check_glib; return; }
    echo "ipcprof cannot be built without:$missing" >&2
    if uses_dnf; then
        echo "on Fedora or RHEL: sudo dnf install$missing" >&2
    else
        echo "on Debian or Ubuntu: sudo apt-get install --no-remove$missing" >&2
    fi
    echo "(make demo and make test do that for you)" >&2
    return 1
}

is_installed() {
    # shellcheck disable=SC2016 # the variable is dpkg-query's
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

is_available() {
    apt-cache policy "$1" 2>/dev/null | grep -q 'Candidate: [^(]'
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Those that are not installed. With $1 "known", optional ones only if apt knows them.
missing_of() {
    which=$1
    shift
    for package in $(for set in "$@"; do packages_of "$set"; done); do
        name=${package%\?}
        is_installed "$name" && continue
        [ "$name" = libunwind-dev ] && [ -d "$unpacked" ] && continue
        [ "$name" = "$package" ] || [ "$which" = all ] || is_available "$name" || continue
        printf ' %s' "$name"
    done
}

# What apt would remove to make room for these packages.
removals_for() {
    apt-get install --simulate --no-install-recommends "$@" | sed -n 's/^Remv \([^ ]*\).*/ \1/p' | tr -d '\n'
}

unpack_libunwind() {
    mkdir -p "$unpacked.new"
    (cd "$unpacked.new" && apt-get download -qq libunwind-dev libunwind8)
    find "$unpacked.new" -maxdepth 1 -name '*.deb' -exec dpkg-deb -x {} "$unpacked.new" ';' -delete
    mv "$unpacked.new" "$unpacked"
}

# Prints what to install for a package, so that none of the user's goes. Further words are the sets.
without_removals() {
    package=$1
    shift
    removals=$(removals_for "$package")
    if [ -z "$removals" ]; then
        printf ' %s' "$package"
    elif [ "$package" = libunwind-dev ]; then
        echo "Installing $package would remove$removals; unpacking it under build/ instead." >&2
        unpack_libunwind >&2
        printf ' libunwind8'
    elif for set in "$@"; do packages_of "$set"; done | grep -qF "$package?"; then
        echo "Leaving out $package, since installing it would remove$removals." >&2
    else
        echo "Cannot install $package, since that would remove$removals. Nothing was changed." >&2
        return 1
    fi
}

install_with_apt() {
    # On a new machine apt knows nothing yet, not even the compiler.
    if is_available gcc; then which=known; else which=all; fi
    [ -n "$(missing_of "$which" "$@")" ] || return 0
    echo "Some packages are missing; updating the package lists as root."
    as_root apt-get update -qq
    missing=$(missing_of known "$@")
    # shellcheck disable=SC2086 # a list of words
    if [ -n "$missing" ] && [ -n "$(removals_for $missing)" ]; then
        missing=$(for each in $missing; do without_removals "$each" "$@"; done)
    fi
    [ -n "$missing" ] || return 0
    echo "Installing with apt-get:$missing"
    # shellcheck disable=SC2086 # a list of words
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-remove \
        --no-install-recommends $missing
}

# dnf removes nothing unless it is given --allowerasing.
install_with_dnf() {
    missing=
    for package in $(for set in "$@"; do packages_of "$set" || true; done); do
        # Some names, such as zlib-devel, may be provided by a package of another name.
        rpm -q --whatprovides "$package" >/dev/null || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing with dnf, as root:$missing"
    # shellcheck disable=SC2086 # a list of words
    as_root dnf install -q -y --setopt=install_weak_deps=False $missing
}

install() {
    if uses_dnf; then
        install_with_dnf "$@"
    elif command -v apt-get >/dev/null; then
        install_with_apt "$@"
    else
        echo "no apt-get or dnf here: install the packages that $0 lists yourself" >&2
    fi
}

set -f
export LC_ALL=C
case ${1-} in
check) check ;;
install) shift && install "$@" ;;
list) packages_of "$2" ;;
*) echo "usage: $0 check | install SET... | list SET" >&2 && exit 2 ;;
esac
