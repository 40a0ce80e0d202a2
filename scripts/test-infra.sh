#!/usr/bin/env bash
# Validates and tests the Terraform modules and their examples, on Terraform and OpenTofu side by
# side. The clouds are mocked, and all the work is done on a copy.
#
#   test-infra.sh TOOLS_DIR [DIR...]    where DIR is below infra/, such as modules/fleet
#
# TFLEET_ENGINES names the engines, if not those in TOOLS_DIR.
set -euo pipefail

repo=$(cd "$(dirname "$0")/.." && pwd)
"$repo/scripts/tools.sh" "$1" engines aws-provider cloud-providers
tools=$(cd "$1" && pwd)
shift

read -ra engines <<<"${TFLEET_ENGINES:-$tools/engines/bin/terraform $tools/engines/bin/tofu}"
dirs=("$@")
if [ $# -eq 0 ]; then
  while IFS= read -r file; do
    dirs+=("${file%/*}")
  done < <(cd "$repo/infra" && find modules examples -name versions.tf | sort)
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A test that misses its mock must find no credentials.
unset "${!AWS_@}" "${!GOOGLE_@}" "${!ARM_@}"
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true TF_IN_AUTOMATION=1
# Each run starts the AWS provider, which would spend much of its time collecting garbage.
export GOGC=400
export TF_CLI_CONFIG_FILE=$scratch/cli.tfrc
cat >"$TF_CLI_CONFIG_FILE" <<END
provider_installation {
  filesystem_mirror { path = "$tools/aws-provider/launchers" }
  filesystem_mirror { path = "$tools/cloud-providers/launchers" }
}
END

# Lays out infra/ and dist/ as a checkout has them. The modules only hash what is in dist/.
prepare() {
  local copy=$1 architecture file cloud
  for architecture in x86_64 arm64; do
    mkdir -p "$copy/dist/$architecture"
    for file in lambda.zip microvm-image.zip tfleet-agent; do
      printf %s "$architecture/$file" >"$copy/dist/$architecture/$file"
    done
  done
  tar -C "$repo" --exclude '.terraform*' --exclude '*.tfstate*' --exclude '*.auto.tfvars' \
    --exclude terraform.tfvars -cf - infra | tar -C "$copy" -xf -
  find "$copy/infra" -name '*.tftest.hcl' | while IFS= read -r file; do
    case $file in
      */modules/trust/google/*) cloud=google ;;
      */modules/trust/azure/*) cloud=azure ;;
      *) cloud=aws ;;
    esac
    cat "$repo/infra/tests/mock-$cloud.hcl" >>"$file"
  done
}

# `expect_failures` cannot tell one rule of a variable from another. So the runs in tests/refusals
# are left to fail, and each `# refused: TEXT` in their files must show in an error's message.
# OpenTofu stops at a variable's first broken rule, so there one for each file will do.
check_refusals() {
  local engine=$1 file errors text missing seen total=0
  "$engine" test -json -test-directory tests/refusals >refusals.json || true
  for file in tests/refusals/*.tftest.hcl; do
    errors=$(grep -F "\"@testfile\":\"$file\"" refusals.json | grep -oE '"detail":"([^"\\]|\\.)*"')
    missing='' seen=0
    while IFS= read -r text; do
      if [[ $errors == *"$text"* ]]; then
        seen=$((seen + 1))
      else
        missing+="  $text"$'\n'
      fi
    done < <(sed -n 's/.*# refused: //p' "$file")
    if [[ $seen -eq 0 || (-n $missing && ${engine##*/} != tofu) ]]; then
      printf 'error: %s was not refused with:\n%sbut with:\n%s\n' "$file" "$missing" "$errors"
      return 1
    fi
    total=$((total + seen))
  done
  echo "$total refusals"
}

check_dir() {
  local engine=$1
  "$engine" init -backend=false -input=false -no-color >/dev/null || return
  "$engine" validate -no-color -no-tests || return
  if [ -d tests ]; then
    "$engine" test -no-color || return
  fi
  if [ -d tests/refusals ]; then
    check_refusals "$engine"
  fi
}

check_engine() {
  local engine=$1 copy=$2 dir status=0
  prepare "$copy"
  # These tests override single instances of a resource, which OpenTofu cannot do. It only validates.
  if [ "${engine##*/}" = tofu ]; then
    rm -rf "$copy"/infra/modules/trust/*/tests
  fi
  for dir in "${dirs[@]}"; do
    if (cd "$copy/infra/$dir" && check_dir "$engine") >"$copy/log" 2>&1; then
      echo "ok      ${engine##*/} $dir $(grep -oE '[0-9]+ (passed|refusals)' "$copy/log" | xargs)"
    else
      echo "FAILED  ${engine##*/} $dir"
      cat "$copy/log"
      status=1
    fi
  done
  return $status
}

pids=()
for index in "${!engines[@]}"; do
  check_engine "${engines[index]}" "$scratch/$index" &
  pids+=($!)
done

status=0
for pid in "${pids[@]}"; do
  wait "$pid" || status=1
done
exit $status
