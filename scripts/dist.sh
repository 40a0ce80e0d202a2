#!/usr/bin/env bash
# Makes what the Terraform modules deploy: in DIR/ARCH, the functions' zip, the agent, and
# the zip that a MicroVM image is built from.
#
#   dist.sh DIR release   static and optimised; on x86-64 it also cross-builds the arm64 agent
#   dist.sh DIR debug     from the programs that cargo has already built, for the emulators
set -euo pipefail
out=$(mkdir -p "$1" && cd "$1" && pwd)
kind=$2
cd "$(dirname "$0")/.."
tools=${TFLEET_TOOLS:?} target=${CARGO_TARGET_DIR:?}

case "$(uname -s)-$(uname -m)" in
  Linux-x86_64) arch=x86_64 ;;
  Linux-aarch64) arch=arm64 ;;
  *)
    echo "error: Lambda and the runners need Linux programs; build them on Linux" >&2
    exit 1
    ;;
esac
scripts/tools.sh "$tools" zip
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# pack ZIP: moves what is in the stage into ZIP. The same files give the same bytes, so Terraform
# sees a change only when there is one.
pack() {
  rm -f "$1"
  touch -t 202001010000 "$stage"/*
  "$tools/zip/bin/zip" --quiet --junk-paths --move -X "-$compression" "$1" "$stage"/*
}

# pack_agent PROGRAM DIR
pack_agent() {
  install -D -m 755 "$1" "$2/tfleet-agent"
  cp "$2/tfleet-agent" "$stage"
  install -m 644 infra/image/Dockerfile "$stage"
  pack "$2/microvm-image.zip"
}

if [ "$kind" = release ]; then
  built=$(scripts/static.sh --package tfleet-lambdas --package tfleet-agent)
  compression=9
else
  built=$target/debug compression=1
fi

mkdir -p "$out/$arch"
strip -o "$stage/bootstrap" "$built/tfleet-lambda"
pack "$out/$arch/lambda.zip"
strip -o "$out/$arch/agent.part" "$built/tfleet-agent"
pack_agent "$out/$arch/agent.part" "$out/$arch"
rm "$out/$arch/agent.part"

if [ "$kind" = release ] && [ "$arch" = x86_64 ]; then
  scripts/tools.sh "$tools" arm64
  cross=$tools/arm64/bin/aarch64-conda-linux-gnu triple=aarch64-unknown-linux-gnu
  # That Rust is one patch older than the AWS SDK asks for, but the agent uses none of the SDK.
  target=$target/arm64
  CARGO_TARGET_DIR=$target RUSTC=$tools/arm64/bin/rustc \
    CC_aarch64_unknown_linux_gnu=$cross-gcc AR_aarch64_unknown_linux_gnu=$cross-ar \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$cross-gcc \
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc \
    TRIPLE=$triple scripts/static.sh --package tfleet-agent --ignore-rust-version >/dev/null
  pack_agent "$target/$triple/release/tfleet-agent" "$out/arm64"
fi
(cd "$out" && du -h -- */*)
