#!/bin/sh
# usage: fetch-source.sh PACKAGE FOLDER. Unpacks the source of an installed package's very version.
# It uses this machine's apt sources, but a state of its own, so it needs no root and no deb-src.
set -eu

# shellcheck disable=SC2016 # the variables are dpkg-query's
wanted=$(dpkg-query -W -f '${source:Package}=${source:Version}\n' "$1" | head -n 1)
folder=$(realpath -m "$2")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/sources" "$state/files" "$(dirname "$folder")"

for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
    [ ! -r "$list" ] || sed -e '/^deb-src/d' -e 's/^deb\b/deb-src/' -e 's/^Types:.*/Types: deb-src/' \
        "$list" >"$state/sources/${list##*/}"
done
cat >"$state/apt.conf" <<END
APT::Sandbox::User "$(id -un)";
Acquire::Retries "3";
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "$state/sources";
Dir::State::lists "$state/lists";
Dir::Cache "$state";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END

echo "Fetching the source package $wanted"
cd "$state/files"
# Other vendors' archives often hold no source packages, which is no reason to stop.
apt-get -c "$state/apt.conf" -qq update 2>"$state/complaints" || true
if ! apt-get -c "$state/apt.conf" -qq source --download-only "$wanted" >/dev/null; then
    cat "$state/complaints" >&2
    echo "cannot fetch $wanted: unpack that source yourself, and set ZYDIS_SOURCE to its folder" >&2
    exit 1
fi
# apt has checked the files against the archive's signed index.
dpkg-source -q --no-check --extract ./*.dsc "$state/tree" >/dev/null
mv "$state/tree" "$folder"
