#!/usr/bin/env bash
# Starts a fleet, sends it signed webhooks for the examples, and watches it return to zero.
#
#   demo.sh TFLEET_BINARY TOOLS_DIR
set -euo pipefail

tfleet=$1 tools=$2
project=$(cd "$(dirname "$0")/.." && pwd)
if ! command -v terraform >/dev/null && ! command -v tofu >/dev/null; then
  "$project/scripts/tools.sh" "$tools" engines
  PATH=$tools/engines/bin:$PATH
fi

demo=$(mktemp -d)
server=
finish() {
  if [ -n "$server" ] && kill "$server" 2>/dev/null; then wait "$server" || true; fi
  rm -rf "$demo"
}
trap finish EXIT

step() { printf '\n== %s\n' "$*"; }
fail() {
  cat "$demo/server.log" >&2
  echo "error: $*" >&2
  exit 1
}

# The demo touches neither the user's own fleet nor the network.
unset TFLEET_URL TFLEET_TOKEN TFLEET_LOG GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export TFLEET_HOME=$demo/home TF_CLI_CONFIG_FILE=$demo/cli.tfrc NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
export CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true
touch "$TF_CLI_CONFIG_FILE" "$demo/server.log"

cp -R "$project/examples" "$demo/infra"
demo_git() { GIT_CONFIG_GLOBAL=/dev/null git -C "$demo/infra" "$@"; }
demo_git init --quiet --initial-branch=main
demo_git add -- . ':!*.tfstate'
demo_git -c user.name=demo -c user.email=demo@example.com commit --quiet --message=examples

cat >"$demo/tfleet.toml" <<EOF
[[pools]]
max = 2

[[repositories]]
name = "infra"
url = "$demo/infra"
apply_refs = ["main"]
EOF

step "Starting a fleet with one pool of at most 2 runners"
# It runs only the examples, and should work where there is no sandbox.
"$tfleet" serve --provider process --listen 127.0.0.1:0 --config "$demo/tfleet.toml" \
  2>"$demo/server.log" &
server=$!
until TFLEET_URL=$(sed -n 's/.*listening on //p' "$demo/server.log") && [ -n "$TFLEET_URL" ]; do
  kill -0 "$server" 2>/dev/null || fail "the server did not start"
  sleep 0.1
done
TFLEET_TOKEN=$(cat "$TFLEET_HOME/admin.token")
export TFLEET_URL TFLEET_TOKEN
echo "Listening on $TFLEET_URL. $("$tfleet" runner list)"

step "Sending signed webhooks"
send() {
  local id=$1 dir=$2 variables=$3 answer
  answer=$("$project/examples/send-webhook.sh" "$TFLEET_URL" "$TFLEET_HOME/secrets/webhook-infra" "$id" \
    "{\"repository\": \"infra\", \"ref\": \"main\", \"operation\": \"apply\", \"dir\": \"$dir\",
      \"workspace\": \"$dir\", \"variables\": $variables}") || fail "$answer"
  job=$(echo "$answer" | cut -d '"' -f 4)
  printf '%s: apply %-8s -> %s\n' "$id" "$dir" "$job"
}
send delivery-1 service '{"release": "1.0"}'
send delivery-2 network '{"zones": ["a", "b", "c"]}'
send delivery-3 hello '{"name": "fleet"}'
send delivery-4 service '{"release": "1.1"}'
echo "A repeated delivery gets the same job:"
send delivery-4 service '{"release": "1.1"}'

step "Watching the fleet"
count() { grep -c "$1" <<<"$2" || true; }
last=
while [ "$last" != "runners 0   queued 0   running 0" ]; do
  [ "$SECONDS" -lt 300 ] || fail "the fleet did not return to zero"
  jobs=$("$tfleet" job list)
  now="runners $(count '^runner-' "$("$tfleet" runner list)")   queued $(count ' queued' "$jobs")"
  now="$now   running $(count ' running$' "$jobs")"
  [ "$now" = "$last" ] || echo "$now   succeeded $(count ' succeeded$' "$jobs")"
  last=$now
  sleep 0.1
done

step "The last job's log"
"$tfleet" job logs "$job" 2>&1

step "All jobs"
"$tfleet" job list
[ "$(count ' succeeded$' "$jobs")" = 4 ] || fail "not every job succeeded"

step "The fleet is back at zero"
"$tfleet" runner list
