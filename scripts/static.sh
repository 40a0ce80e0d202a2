#!/usr/bin/env bash
# Builds static, optimised programs, so that the glibc where they run does not matter, and prints
# their directory. TRIPLE may name another architecture.
#
#   static.sh CARGO_ARGUMENTS...    of which the agent must be one package
set -euo pipefail
cd "$(dirname "$0")/.."
triple=${TRIPLE:-$(uname -m)-unknown-linux-gnu}
built=${CARGO_TARGET_DIR:?}/$triple/release

cargo build --locked --release --target "$triple" \
  --config "target.$triple.rustflags = ['-C', 'target-feature=+crt-static']" "$@" >&2
if readelf --program-headers "$built/tfleet-agent" | grep INTERP >/dev/null; then
  echo "error: the agent for $triple is not static; is RUSTFLAGS set?" >&2
  exit 1
fi
echo "$built"
