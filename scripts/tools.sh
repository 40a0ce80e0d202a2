#!/usr/bin/env bash
# Installs pinned tools into the directory given, unless they are there already. They come from
# conda-forge, but for those after `pip:`, `npm:` or `apt:`.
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
    go) echo go-nocgo=1.26.3 ;;
    policy) echo conftest=0.68.0 age=1.3.1 ;;
    vault) echo vault=2.0.1 terraform=1.15.5 terraform-provider-vault=5.9.0 ;;
    cluster) echo postgresql=18.6 seaweedfs=4.18 kubernetes-helm=4.2.0 ;;
    gnupg) echo gnupg=2.5.18 ;;
    lfs) echo git-lfs=3.7.1 ;;
    gitea) echo gitea=1.25.5 ;;
    kubernetes)
      echo kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 \
        terraform-provider-kubernetes=2.13.1
      ;;
    gitops) echo skopeo=1.22.0 lua=5.5.0 ;;
    terragrunt) echo terragrunt=1.0.6 terraform=1.15.5 ;;
    runners) echo bubblewrap=0.11.1 openssh ;;
    slirp) echo apt: slirp4netns ;;
    qemu) echo apt: qemu-system-x86 ;;
    browser) echo apt: chromium chromium-driver fonts-dejavu-core fonts-inter ;;
    firefox) echo apt: firefox-esr ;;
    browser-tools) echo geckodriver=0.37.1 nodejs=22 npm:axe-core@4.14.1 ;;
    guest)
      echo apt: base-files bash busybox-static ca-certificates coreutils curl dash e2fsprogs \
        findutils git git-lfs grep gzip mawk netbase openssh-client sed tar unzip util-linux
      ;;
    emulators) echo python=3.13 pip pip:ministack==1.5.33 cbor2==5.8.0 ;;
    localstack)
      echo python=3.13 pip 'pip:localstack-core[runtime]==4.14.0' cbor2==5.8.0 pyopenssl==25.3.0 \
        moto-ext==5.1.25 localstack-twisted==25.5.0
      ;;
    aws-provider) echo terraform-provider-aws=6.46.0 ;;
    cloud-providers) echo terraform-provider-google=7.33.0 terraform-provider-azurerm=4.74.0 ;;
    zip) echo zip=3.0 ;;
    arm64)
      echo rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 gcc_impl_linux-aarch64=14.3.0 \
        sysroot_linux-aarch64=2.34
      ;;
    linters)
      echo shellcheck=0.11.0 tflint=0.62.1 python=3.13 ruff mypy biome=2.4.10 typescript=5.9.3 \
        actionlint=1.7.12 cargo-deny=0.19.0 kubernetes-helm=4.2.0
      ;;
    *)
      echo "error: there is no tool set '$1'" >&2
      return 1
      ;;
  esac
}

# Prints the path of micromamba, mamba or conda, fetching the first if there is none.
find_installer() {
  local name platform sha256 file=$tools/micromamba-2.9.0-0
  for name in micromamba mamba conda; do
    command -v "$name" && return
  done
  if [ ! -x "$file" ]; then
    case "$(uname -s)-$(uname -m)" in
      Linux-x86_64)
        platform=linux-64 sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
        ;;
      Linux-aarch64)
        platform=linux-aarch64 sha256=9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7
        ;;
      *)
        echo "error: put micromamba, mamba or conda on PATH" >&2
        return 1
        ;;
    esac
    curl --fail --location --silent --show-error --max-time 600 --output "$file.part" \
      "https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-$platform" ||
      return
    if ! sha256sum --check --status <<<"$sha256  $file.part"; then
      echo "error: the downloaded micromamba does not have the pinned checksum" >&2
      return 1
    fi
    chmod +x "$file.part"
    mv "$file.part" "$file"
  fi
  echo "$file"
}

# OpenTofu looks for the same providers under its own registry's name.
mirror_for_tofu() {
  local from=$1/registry.terraform.io to=$1/registry.opentofu.org file
  (cd "$from" && find . -type f) | while IFS= read -r file; do
    mkdir -p "$to/$(dirname "$file")"
    ln "$from/$file" "$to/$file"
  done
}

# An engine hashes a provider's files for each command, and the AWS provider's are 1.3 GB. So
# DIR/launchers is a second mirror, in which each provider is a script that starts the real one.
mirror_of_launchers() {
  local plugins file
  plugins=$(cd "$1/plugins" && pwd)
  (cd "$plugins" && find . -type f) | while IFS= read -r file; do
    mkdir -p "$1/launchers.part/$(dirname "$file")"
    printf '#!/bin/sh\nexec "%s" "$@"\n' "$plugins/$file" >"$1/launchers.part/$file"
    chmod +x "$1/launchers.part/$file"
  done
  mv "$1/launchers.part" "$1/launchers"
}

# unpack_guest DIR PACKAGE...
unpack_guest() {
  "$scripts/debs.sh" "$1/kernel" kernel linux-image-cloud-amd64
  "$scripts/debs.sh" "$1/root" whole "${@:2}"
}

# unpack_qemu DIR PACKAGE...: DIR/path gets the program, which may be the machine's own.
unpack_qemu() {
  local program=qemu-system-x86_64
  mkdir -p "$1/path"
  if command -v $program >/dev/null; then
    ln -s "$(command -v $program)" "$1/path"
    return
  fi
  "$scripts/debs.sh" "$1" missing "${@:2}"
  cat >"$1/path/$program" <<EOF
#!/bin/sh
export LD_LIBRARY_PATH='$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu'
exec '$1/usr/bin/$program' -L '$1/usr/share/qemu' -L '$1/usr/share/seabios' "\$@"
EOF
  chmod +x "$1/path/$program"
}

# unpack_slirp DIR PACKAGE...: DIR/path gets the program, which may be the machine's own.
unpack_slirp() {
  local file=$1/usr/bin/slirp4netns
  "$scripts/debs.sh" "$1" missing "${@:2}"
  [ -x "$file" ] || file=/usr/bin/slirp4netns
  mkdir -p "$1/path"
  cat >"$1/path/slirp4netns" <<EOF
#!/bin/sh
LD_LIBRARY_PATH='$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu' exec '$file' "\$@"
EOF
  chmod +x "$1/path/slirp4netns"
}

# unpack_browser DIR PACKAGE...: DIR/path gets the programs, which may be the machine's own.
unpack_browser() {
  local program file
  "$scripts/debs.sh" "$1" missing "${@:2}"
  mkdir -p "$1/path"
  cat >"$1/fonts.conf" <<EOF
<fontconfig>
  <dir>$1/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>$1/font-cache</cachedir>
  <alias><family>sans</family><prefer><family>Inter</family></prefer></alias>
</fontconfig>
EOF
  for program in lib/chromium/chromium bin/chromedriver; do
    file=$1/usr/$program
    [ -x "$file" ] || file=/usr/$program
    cat >"$1/path/${program##*/}" <<EOF
#!/bin/sh
export LD_LIBRARY_PATH='$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu:$1/usr/lib/x86_64-linux-gnu/pulseaudio'
FONTCONFIG_FILE='$1/fonts.conf' exec '$file' "\$@"
EOF
    chmod +x "$1/path/${program##*/}"
  done
}

# unpack_firefox DIR PACKAGE...: DIR/path gets the program, which may be the machine's own.
unpack_firefox() {
  local file=$1/usr/lib/firefox-esr/firefox-esr
  "$scripts/debs.sh" "$1" missing "${@:2}"
  [ -x "$file" ] || file=/usr/lib/firefox-esr/firefox-esr
  mkdir -p "$1/path"
  cat >"$1/path/firefox" <<EOF
#!/bin/sh
export LD_LIBRARY_PATH='$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu'
FONTCONFIG_FILE='$1/../browser/fonts.conf' exec '$file' "\$@"
EOF
  chmod +x "$1/path/firefox"
}

# install_from_conda DIR WANTED
install_from_conda() {
  local prefix=$1 wanted=$2 installer specs
  installer=$(find_installer)
  read -ra specs <<<"${wanted%% ???:*}"
  "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${specs[@]}"
  if [[ $wanted == *" pip:"* ]]; then
    read -ra specs <<<"${wanted#* pip:}"
    "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore "${specs[@]}"
  fi
  if [[ $wanted == *" npm:"* ]]; then
    PATH="$prefix/bin:$PATH" npm install --silent --ignore-scripts --prefix "$prefix" "${wanted#* npm:}"
  fi
  if [ -d "$prefix/plugins" ]; then
    mirror_for_tofu "$prefix/plugins"
  fi
}

scripts=$(dirname "$0")
mkdir -p "$tools"
for set in "$@"; do
  wanted=$(packages "$set")
  prefix=$tools/$set
  if [ "$(cat "$prefix/.installed" 2>/dev/null)" = "$wanted" ]; then
    continue
  fi
  echo "Installing $wanted" >&2
  rm -rf "${prefix:?}"
  if [[ $wanted == apt:* ]]; then
    read -ra debs <<<"${wanted#apt:}"
    "unpack_$set" "$prefix" "${debs[@]}" >&2
  else
    install_from_conda "$prefix" "$wanted" >&2
  fi
  echo "$wanted" >"$prefix/.installed"
done

for set in aws-provider cloud-providers; do
  if [ -e "$tools/$set/.installed" ] && [ ! -d "$tools/$set/launchers" ]; then
    mirror_of_launchers "$tools/$set"
  fi
done
