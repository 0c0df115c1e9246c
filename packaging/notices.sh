#!/bin/sh
# usage: notices.sh VERSION MAP. Prints the notices for the static executable that the linker's
# map describes. They come from the map so that no library can be linked and left out.
set -eu

version=$1
map=$2

# The package that holds an archive, which it may list with or without /usr.
owner_of() {
    case $1 in
    */libZydis.a) echo libzydis-dev libzycore-dev && return ;;
    */libunwind/usr/*) echo libunwind8 && return ;; # see scripts/packages.sh
    esac
    path=$(realpath "$1")
    found=$(dpkg-query -S "$path" 2>/dev/null || dpkg-query -S "${path#/usr}")
    echo "${found%%: *}"
}

heading() {
    printf '\n\n======== %s ========\n\n' "$1"
}

# The map starts with the members taken from archives. Ours is thin, and shows as plain objects.
archives=$(sed -n 's/^\([^ ]*\.a\)(.*/\1/p' "$map" | grep -v '/libipcprof\.a$' | sort -u)
owners=$(for archive in $archives; do owner_of "$archive"; done)
# shellcheck disable=SC2016,SC2086 # the variables are dpkg-query's; a list of words
sources=$(dpkg-query -W -f '${source:Package}=${source:Version} ${Package}\n' $owners ncurses-base |
    sort -u -k 1,1)
copyrights=$(echo "$sources" | sed 's|.* \(.*\)|/usr/share/doc/\1/copyright|')

cat <<END
ipcprof $version, portable

This executable has libraries linked into it. Some are under the GNU Lesser General Public
License: glibc, GLib, libseccomp and parts of libiberty (version 2.1, or for most 2.1 or later),
and elfutils (version 3 or later). Whoever has the executable may change them and link it anew,
and may reverse-engineer it to debug such changes.

Copying it to your own machines asks nothing of you. If you pass it on to others, give them
  1. this file;
  2. the source of this ipcprof ("make dist"), in which "make portable" links it anew;
  3. the source of those libraries, in the versions below ("apt-get source NAME=VERSION").

It was built on $(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release), from these source packages:

$(echo "$sources" | sed 's/ .*//; s/^/  /')

Their notices follow. Each covers a whole source package, of which only the library is linked.
END
heading ipcprof
cat "$(dirname "$0")/../LICENSE"
for file in $copyrights; do
    heading "$file"
    cat "$file"
done
# Debian's notices refer to these texts without repeating them.
for file in /usr/share/common-licenses/*; do
    # shellcheck disable=SC2086 # a list of words
    grep -qF "$file" $copyrights || continue
    heading "$file"
    cat "$file"
done
