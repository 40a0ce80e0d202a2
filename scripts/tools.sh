#!/usr/bin/env bash
# Installs pinned tools into the directory given, unless they are there already. They come from
# conda-forge, but for those after `pip:`.
#
#   tools.sh DIR SET...    where `packages` lists the sets
set -euo pipefail

tools=$1
shift

packages() {
  case $1 in
    engines)
      echo terraform=1.15.5 opentofu=1.11.5 terraform-provider-null=3.3.0 \
        terraform-provider-random=3.9.0 terraform-provider-local=2.9.0 \
        terraform-provider-archive=2.8.0
      ;;
    oldest-engines) echo terraform=1.5.7 opentofu=1.9.1 ;;
    backends) echo rclone=1.73.3 ;;
    emulators) echo python=3.13 pip pip:ministack==1.5.33 ;;
    localstack)
      echo python=3.13 pip 'pip:localstack-core[runtime]==4.14.0' cbor2==5.8.0 pyopenssl==25.3.0 \
        moto-ext==5.1.25 localstack-twisted==25.5.0
      ;;
    aws-provider) echo terraform-provider-aws=6.46.0 ;;
    zip) echo zip=3.0 ;;
    arm64)
      echo rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 gcc_impl_linux-aarch64=14.3.0 \
        sysroot_linux-aarch64=2.34
      ;;
    linters) echo shellcheck=0.11.0 tflint=0.62.1 python=3.13 ruff mypy ;;
    *)
      echo "error: there is no tool set '$1'" >&2
      return 1
      ;;
  esac
}

# Prints the path of micromamba, mamba or conda, fetching the first if there is none.
find_installer() {
  local name platform
  for name in micromamba mamba conda; do
    command -v "$name" && return
  done
  if [ ! -x "$tools/micromamba" ]; then
    case "$(uname -s)-$(uname -m)" in
      Linux-x86_64) platform=linux-64 ;;
      Linux-aarch64) platform=linux-aarch64 ;;
      Darwin-x86_64) platform=osx-64 ;;
      Darwin-arm64) platform=osx-arm64 ;;
      *)
        echo "error: there is no micromamba for $(uname -sm); put conda on PATH" >&2
        return 1
        ;;
    esac
    curl --fail --location --silent --show-error --max-time 600 --output "$tools/micromamba.part" \
      "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" ||
      return
    chmod +x "$tools/micromamba.part"
    mv "$tools/micromamba.part" "$tools/micromamba"
  fi
  echo "$tools/micromamba"
}

# OpenTofu looks for the same providers under its own registry's name.
mirror_for_tofu() {
  local from=$1/registry.terraform.io to=$1/registry.opentofu.org file
  (cd "$from" && find . -type f) | while IFS= read -r file; do
    mkdir -p "$to/$(dirname "$file")"
    ln "$from/$file" "$to/$file"
  done
}

mkdir -p "$tools"
for set in "$@"; do
  wanted=$(packages "$set")
  prefix=$tools/$set
  if [ "$(cat "$prefix/.installed" 2>/dev/null)" = "$wanted" ]; then
    continue
  fi
  echo "Installing $wanted" >&2
  installer=$(find_installer)
  read -ra specs <<<"${wanted%% pip:*}"
  rm -rf "${prefix:?}"
  "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${specs[@]}" >&2
  if [[ $wanted == *" pip:"* ]]; then
    read -ra specs <<<"${wanted#* pip:}"
    "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore "${specs[@]}" >&2
  fi
  if [ -d "$prefix/plugins" ]; then
    mirror_for_tofu "$prefix/plugins"
  fi
  echo "$wanted" >"$prefix/.installed"
done
