#!/bin/sh
# Prints the lines of SECOND that are also in FIRST: common_lines.sh FIRST SECOND [RATE]
# None is missed, and RATE of the others are printed wrongly.
set -eu
filter=$(mktemp)
trap 'rm -f "$filter"' EXIT

rustbloom build "$1" --error "${3:-0.0001}" --nonscaling -o "$filter"
rustbloom filter "$filter" "$2"
