#!/bin/sh
# usage: terminals.sh NAME... Prints the C file that holds these terminals' descriptions.
set -eu

echo 'const char *const built_in_terminals[][2] = {'
for name in "$@"; do
    # One line of base64, which curses accepts in place of a folder's name.
    description=$(infocmp -x -0 -q -Q2 "$name" | grep -o 'b64:[-+/_=A-Za-z0-9]*')
    echo "    {\"$name\", \"$description\"},"
done
echo '    {0}};'
