#!/usr/bin/env bash
# Deploys infra/ on an AWS emulator and runs a command, or a shell, against it. See README.md.
#
#   run.sh [--emulator localstack|ministack] --tools DIR --dist DIR [--engine terraform|tofu]
#          [--var-file FILE] [-- COMMAND...]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)

# The harness runs on the Python that came with the emulators, so the host needs none.
tools='' previous=''
for argument in "$@"; do
  case $argument in
    --) break ;;
    --tools=*) tools=${argument#--tools=} ;;
    *) if [ "$previous" = --tools ]; then tools=$argument; fi ;;
  esac
  previous=$argument
done

if [ -z "$tools" ]; then
  sed -n '4,5s/^#   /       /p' "$0" | sed '1s/^       /usage: /' >&2
  exit 64
fi
if [ ! -x "$tools/emulators/bin/python" ]; then
  echo "error: the tool set 'emulators' is not in $tools" >&2
  echo "hint: scripts/tools.sh $tools engines aws-provider emulators localstack" >&2
  exit 1
fi
exec "$tools/emulators/bin/python" -B -E -s "$here/main.py" "$@"
