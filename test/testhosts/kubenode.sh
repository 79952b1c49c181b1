# Runs containerd and kubelet as the first process of their own namespaces, so that its end is the end of every pod.
dir=$1 address=$2 number=$3 kubeconfig=$4
shift 4

controllers=$(awk -F: '$2 != "" { print $2 }' /proc/self/cgroup)
if [ -n "$controllers" ]; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for controller in $controllers; do
		mkdir "/sys/fs/cgroup/${controller#name=}"
		case $controller in name=*) options=none,$controller ;; *) options=$controller ;; esac
		mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controller#name=}"
	done
	mkdir /sys/fs/cgroup/unified
	mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
fi

mkdir -p "$dir/lib" "$dir/cni"
mount --bind "$dir/lib" /var/lib
mount -t tmpfs tmpfs /var/log
mount --make-rshared /

# kubelet would set these for the whole machine.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done

cat >"$dir/cni/pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
	"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
	"ipam": {"type": "host-local", "subnet": "10.73.$number.0/24"}
}]}
END
cat >"$dir/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:test"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$dir/cni"
END
cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
nodeStatusUpdateFrequency: 2s
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/plugins
volumeStatsAggPeriod: 2s
END

containerd --config "$dir/containerd.toml" --log-level warn &
until ctr version >/dev/null 2>&1; do sleep 0.1; done
for image; do
	ctr --namespace k8s.io images import "$image"
done
kubelet --config "$dir/kubelet.yaml" --kubeconfig "$kubeconfig" --node-ip "$address" &
wait
