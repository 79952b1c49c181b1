#!/bin/sh
# Installs the programs that the tests with root, make results and a release need: Debian's packages, and conda-forge's
# into bin/tools. It does nothing for those that are there. Arguments pick among cluster, guest, results, release
# and arm64.
set -eu
cd "$(dirname "$0")/.."

debian() {
	if [ "$(dpkg-query -W -f '${Status}\n' "$@" 2>/dev/null | grep -c 'ok installed')" != $# ]; then
		apt-get update -q
		DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
	fi
}

# forge PROGRAM PACKAGE... installs the packages unless the program is on the PATH.
forge() {
	program=$1
	shift
	command -v "$program" >/dev/null && return
	command -v micromamba >/dev/null || {
		echo "install $program, or micromamba to get it from conda-forge" >&2
		exit 1
	}
	[ -d bin/tools/conda-meta ] && verb=install || verb=create
	micromamba $verb -qy -p "$PWD/bin/tools" --override-channels -c conda-forge "$@"
}

# guest PACKAGE... unpacks Debian's kernel into bin/guest, with the packages and those of their dependencies that this
# host lacks. To install them would start their services, and change how this host boots.
guest() {
	[ "$(cat bin/guest/packages 2>/dev/null)" = "$*" ] && return
	apt-get update -q
	kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
	lacking=$(apt-get install -s --no-install-recommends "$@" | awk '/^Inst / { print $2 }')
	rm -rf bin/guest
	mkdir -p bin/guest/debs bin/guest/usr/lib
	ln -s usr/lib bin/guest/lib
	(cd bin/guest/debs && apt-get download -q "$kernel" "$@" $lacking)
	for deb in bin/guest/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C bin/guest
	done
	rm -r bin/guest/debs
	/sbin/depmod -b bin/guest "$(ls bin/guest/lib/modules)"
	echo "$*" >bin/guest/packages
}

PATH=$PWD/bin/tools/bin:$PATH
for purpose; do
	case $purpose in
	cluster)
		debian bindfs busybox-static containerd containernetworking-plugins curl e2fsprogs fish fuse3 iproute2 \
			iptables munge nftables openssh-client openssh-server openssl qemu-user rpm runc slurm-client slurmctld \
			slurmd tcsh
		forge kube-apiserver 'kubernetes-server=1.34' 'kubernetes-node=1.34' 'kubernetes-client=1.34' etcd
		forge weed seaweedfs
		forge minio minio-server
		forge actionlint actionlint
		forge duckdb duckdb-cli
		;;
	guest)
		debian busybox-static kmod qemu-system-x86
		guest btrfs-progs dmsetup e2fsprogs iproute2 lvm2 mdadm nfs-kernel-server xfsprogs
		;;
	results)
		debian bindfs curl e2fsprogs fio fuse3 g++ iperf3 iproute2 libips4o-dev linux-perf openssh-client \
			openssh-server
		forge duckdb duckdb-cli
		forge spark-submit pyspark openjdk=17
		forge weed seaweedfs
		;;
	release) forge goreleaser goreleaser ;;
	arm64) debian qemu-user ;;
	*) echo "$purpose is none of cluster, guest, results, release and arm64" >&2 && exit 2 ;;
	esac
done
