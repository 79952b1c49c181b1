#!/bin/busybox sh
# This is the guest's first process. It reads scripts from the host, each as a line of base64, and answers each with a
# line that has the script's exit status and its output in base64.
set -e
/bin/busybox mkdir -p /proc /sys /tmp /run /mnt /usr/bin /usr/sbin /sbin /var/lib/nfs
/bin/busybox --install -s
export PATH=/tools:/bin:/sbin:/usr/bin:/usr/sbin HOME=/tmp DM_DISABLE_UDEV=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for module in /modules/*; do
	# A busy host must not make a drive time out.
	options=
	case $module in *nvme-core*) options='io_timeout=600 admin_timeout=600' ;; esac
	insmod "$module" $options 2>/dev/null || echo "$module does not suit this processor"
done
ip link set lo up

# Disks appear in any order, so the tests know them by their serial numbers.
mkdir /dev/disk
until [ "$(ls /dev/disk | wc -l)" = "$disks" ] && [ -e /dev/vport*p1 ]; do
	for dir in /sys/block/*; do
		serial=$(cat "$dir/serial" "$dir/device/serial" 2>/dev/null | xargs)
		if [ -n "$serial" ] && [ -b "/dev/${dir##*/}" ]; then
			ln -sf "/dev/${dir##*/}" "/dev/disk/$serial"
		fi
	done
done

exec 3<>"$(echo /dev/vport*p1)"
while read -r script <&3; do
	echo "$script" | base64 -d >/run/script
	status=0
	sh -e /run/script >/run/output 2>&1 </dev/null 3>&- || status=$?
	echo "$status $(base64 -w 0 /run/output)" >&3
done
