# shellcheck shell=bash disable=SC2154
# Runs once, as root, on a new instance. Its variables are set above, by user_data.rs.
set -euo pipefail
umask 022

# The token goes by standard input, since any user can read a command line.
call_api() {
  curl --fail --silent --show-error --location --retry 7 --retry-connrefused --max-time 120 \
    --header @- "${@:2}" "$api_url/api/v1/agent/$1" <<<"Authorization: Bearer $launch_token"
}

give_up() {
  local status=$?
  if [ "$status" != 0 ]; then
    call_api boot-failure --header 'Content-Type: text/plain' \
      --data-raw "could not $step (exit status $status): $(tail -n 3 "$log" | tail -c 400)" || :
    cat "$log" || :
    systemctl poweroff
  fi
}

step='start'
log=$home/boot.log
trap give_up EXIT
mkdir -p "$home"
systemd-run --quiet --unit tfleet-deadline --on-active "$max_life" systemctl poweroff

# Neither this script nor its units come back after a reboot, so a second boot ends the machine.
cat >"$home/tfleet-rebooted.service" <<'UNIT'
[Service]
ExecStart=systemctl poweroff
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --quiet --no-reload "$home/tfleet-rebooted.service"

# Others can read this script, so the launch token counts only beside the instance's signed identity.
step='prove which instance this is'
{
  metadata=(curl --fail --silent --show-error --noproxy '*' --retry 5 --max-time 10)
  session=$("${metadata[@]}" --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60' \
    "$metadata_url/latest/api/token")
  metadata+=(--header "X-aws-ec2-metadata-token: $session")
  machine=$("${metadata[@]}" "$metadata_url/latest/meta-data/instance-id")
  identity=$metadata_url/latest/dynamic/instance-identity
  document=$("${metadata[@]}" "$identity/document" | base64 --wrap 0)
  signature=$("${metadata[@]}" "$identity/signature")
  proven="$launch_token~$document~${signature//[[:space:]]/}"
  launch_data=${launch_data/"$launch_token"/"$proven"}
  launch_token=$proven
} &>"$log"

step='fetch the agent'
{
  call_api "program/$agent_sha256" --output "$home/tfleet-agent"
  sha256sum --check --quiet <<<"$agent_sha256  $home/tfleet-agent"
  chmod 755 "$home/tfleet-agent"
} &>"$log"

step='install git and ssh'
if ! { command -v git && command -v ssh; } >/dev/null; then
  install=(dnf install --assumeyes --quiet git-core openssh-clients)
  # Something else may hold the package database while the machine boots.
  for tries_left in 5 4 3 2 1 0; do
    "${install[@]}" &>"$log" && break
    [ "$tries_left" != 0 ]
    sleep 5
  done
fi

step='make the user tfleet'
{ id tfleet || useradd --system --create-home --home-dir "$home/user" tfleet; } &>"$log"

step="run the pool's set-up script"
if [ -n "$setup_script" ]; then
  base64 --decode <<<"$setup_script" >"$home/setup"
  chmod 700 "$home/setup"
  "$home/setup" &>"$log" </dev/null
fi

step='start the agent'
{
  (umask 077 && printf %s "$launch_data" >"$home/launch.json")

  # KillMode: a signal to the engine as well as the agent would be its second, and lose its state.
  # OOMPolicy: the agent outlives an engine that runs out of memory, and reports it.
  systemd-run --quiet --unit tfleet-agent --uid tfleet \
    --setenv AWS_EC2_METADATA_DISABLED=true \
    --property "StandardInput=file:$home/launch.json" --property StandardOutput=journal+console \
    --property StateDirectory=tfleet --property NoNewPrivileges=yes \
    --property After=network-online.target --property KillMode=mixed \
    --property TimeoutStopSec=600 --property OOMPolicy=continue \
    --property SuccessAction=poweroff --property FailureAction=poweroff \
    "$home/tfleet-agent" run --machine "$machine" --shield --last-chance 90s \
    --spot-notices "$metadata_url" --dir /var/lib/tfleet/agent \
    --work-dir /var/lib/tfleet/work --engine-dir /var/lib/tfleet/engines
} &>"$log"
