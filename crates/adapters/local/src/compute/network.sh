#!/bin/bash
# Becomes a command that runs in a network namespace of its own. slirp4netns stays outside, and
# makes that namespace's connections as any program of the host would.
#
#   bash -p -c SCRIPT DIR COMMAND...     so that $0 is a directory for this command alone
#
# This is bash because dash drops variables with names like TF_VAR_a-b from the environment.
set -eu
PATH=$PATH:/usr/bin:/bin:/usr/sbin:/sbin
mkfifo "$0/alive" "$0/ready"

# slirp4netns exits once nothing has `alive` open for writing. Its IPv4 network is link-local, so
# that it hides no address that the command may reach. network.rs knows its resolvers' addresses.
(
  exec 4<"$0/alive"
  read -r -u 4
  exec slirp4netns --configure --mtu 65520 --cidr 169.254.2.0/24 --enable-ipv6 \
    --disable-host-loopback --enable-seccomp --ready-fd 3 --exit-fd 4 "$REPLY" tap0 3>"$0/ready"
) </dev/null >/dev/null 2>"$0/slirp4netns.log" &

# slirp4netns refuses only its own names for the host, so rules refuse the rest: loopback,
# link-local, and the metadata services that are at neither (Alibaba's, Azure's, AWS's, Google's).
# Routes would not do, since a socket that is bound to tap0 gets past them.
in_namespace() {
  echo $$ >"$0/alive"
  if ! read -r -n 1 <"$0/ready"; then
    tail -n 5 "$0/slirp4netns.log" >&2
    exit 1
  fi
  {
    echo 'rule add priority 1 to 169.254.2.3 lookup main'
    printf 'rule add priority 2 to %s prohibit\n' \
      0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 100.100.100.200 168.63.129.16
  } | ip -4 -batch -
  if grep -qs tap0 /proc/net/if_inet6; then
    {
      printf 'rule add priority 2 to %s prohibit\n' ::/64 fe80::/10 fd00:ec2::254 fd20:ce::254
      # Configuring itself would take the interface a second or two.
      echo 'address add fd00::100/64 dev tap0 nodad'
      echo 'route add default via fd00::2 metric 1'
    } | ip -6 -batch -
  fi
  exec "$@"
}

exec bwrap --unshare-user --unshare-net --uid 0 --gid 0 --cap-add ALL --dev-bind / / --sync-fd 4 \
  "$BASH" -p -euc "$(declare -f in_namespace); in_namespace \"\$@\"" "$0" "$@" 4>"$0/alive"
