#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a QEMU runner. crates/adapters/local/src/compute/qemu.rs gives it three disks: the
# image, an empty one, and the launch data. The kernel sets the variables from its command line.
: "${machine:=}" "${accelerator:=}" "${resolver:=}"
/bin/busybox --install -s /bin
# However this script ends, so does the machine.
trap 'poweroff -f' EXIT
set -e

if [ -z "$machine" ]; then
  echo 'tfleet: booted'
  exit
fi

mount -t proc proc /proc
mount -t devtmpfs -o nosuid dev /dev
while read -r module; do insmod "/modules/$module"; done </modules/order

ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

mount -t ext4 -o ro,nosuid /dev/vda /image
mount -t proc proc /image/proc
mount -o bind /dev /image/dev
mkdir /dev/shm /dev/pts
mount -t tmpfs -o nosuid,nodev shm /image/dev/shm
mount -t devpts pts /image/dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

if [ -n "$resolver" ]; then
  echo "nameserver $resolver" >/resolv.conf
  mount -o bind /resolv.conf /image/etc/resolv.conf
fi

home=/var/lib/tfleet
chroot /image /sbin/mke2fs -q -t ext4 -m 0 -O ^has_journal \
  -E nodiscard,lazy_itable_init,root_owner=1000:1000 /dev/vdb
mount -t ext4 -o nosuid,nodev,noinit_itable /dev/vdb "/image$home"
mkdir -m 1777 "/image$home/tmp" "/image$home/user"
mount -o bind "/image$home/tmp" /image/tmp

hostname "$machine"
env -i HOME=$home/user USER=tfleet PATH=/usr/local/bin:/usr/bin:/bin \
  /bin/busybox chroot /image \
  /usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups --no-new-privs \
  /usr/local/bin/tfleet-agent run --shield --machine "$machine" --last-chance 10s \
  --about "a QEMU microVM, $accelerator" --own-dir $home \
  --dir $home/agent --work-dir $home/work --engine-dir $home/engines </dev/vdc &
agent=$!

# A line on the console is the host's request to stop.
{ read -r _ && kill "$agent"; } </dev/ttyS0 &
wait "$agent"
