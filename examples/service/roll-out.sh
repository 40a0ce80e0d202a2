#!/bin/sh
set -eu

for replica in 1 2; do
  sleep 1
  echo "replica $replica runs release $RELEASE"
done
