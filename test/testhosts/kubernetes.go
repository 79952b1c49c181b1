//go:build linux

package testhosts

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The contexts of the kubeconfig. The user has no rights until a test gives some.
const (
	KubeAdmin = "admin"
	KubeUser  = "user"
	// PauseImage must be among the images, and wait for good.
	PauseImage = "pause:test"
)

//go:embed kubenode.sh
var kubeNodeScript string

const kubeconfig = `apiVersion: v1
kind: Config
current-context: %s
clusters: [{name: test, cluster: {server: "https://%s:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: admin-token}}, {name: user, user: {token: user-token}}]
contexts:
  - {name: admin, context: {cluster: test, user: admin}}
  - {name: user, context: {cluster: test, user: user}}
`

// StartKubernetes makes the first hosts the nodes of a Kubernetes cluster, whose control plane is on the first. kubectl
// works on every host. There is no registry, DNS or kube-proxy, and the other hosts have no route to the pods.
func (c *Cluster) StartKubernetes(nodes int, images ...string) error {
	first, dir := c.Hosts[0], filepath.Join(c.Dir, "kubernetes")
	admin := filepath.Join(dir, "kubeconfig")
	if err := first.Script(`
		mkdir "$1"; cd "$1"
		openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
		printf 'admin-token,admin,1,system:masters\nuser-token,user,2\n' >tokens
		printf %s "$2" >kubeconfig`, dir, fmt.Sprintf(kubeconfig, KubeAdmin, first.Addr)); err != nil {
		return err
	}
	for _, h := range c.Hosts {
		err := h.Script(`mkdir -p "$1/.kube"; printf %s "$2" >"$1/.kube/config"`,
			h.Home, fmt.Sprintf(kubeconfig, KubeUser, first.Addr))
		if err != nil {
			return err
		}
	}
	if err := first.startControlPlane(dir, admin); err != nil {
		return err
	}
	for i, h := range c.Hosts[:nodes] {
		if err := h.startNode(i, c.Hosts[:nodes], admin, images); err != nil {
			return err
		}
	}
	return first.await("unshare", `
		export KUBECONFIG=$1 KUBECACHEDIR=$1.cache
		[ "$(kubectl get nodes --no-headers | grep -c ' Ready ')" = "$2" ]
		kubectl get serviceaccount default`, admin, fmt.Sprint(nodes))
}

func (h *Host) startControlPlane(dir, admin string) error {
	const etcd = "http://127.0.0.1:2379"
	key := filepath.Join(dir, "accounts.key")
	err := errors.Join(
		h.daemon("etcd", "--data-dir=/run/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd),
		h.daemon("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+dir, "--advertise-address="+h.Addr.String(),
			"--token-auth-file="+filepath.Join(dir, "tokens"), "--authorization-mode=RBAC",
			"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
			"--service-account-issuer=https://test", "--service-cluster-ip-range=10.74.0.0/24",
			"--kubelet-preferred-address-types=InternalIP"))
	if err == nil {
		err = h.await("kube-apiserver", `kubectl --kubeconfig "$1" --cache-dir "$1.cache" get --raw /readyz`, admin)
	}
	if err != nil {
		return err
	}
	common := []string{"--kubeconfig=" + admin, "--leader-elect=false", "--secure-port=0"}
	return errors.Join(h.daemon("kube-scheduler", common...), h.daemon("kube-controller-manager",
		append(common, "--service-account-private-key-file="+key, "--flex-volume-plugin-dir=/run/plugins")...))
}

func (h *Host) startNode(index int, nodes []*Host, admin string, images []string) error {
	for i, other := range nodes {
		if other != h {
			if err := h.Script(`ip route add "10.73.$1.0/24" via "$2"`, fmt.Sprint(i),
				other.Addr.String()); err != nil {
				return err
			}
		}
	}
	groups, err := h.nodeCgroups()
	if err != nil {
		return err
	}
	// Only this daemon joins them.
	defer func(others []string) { h.cgroups = others }(h.cgroups)
	h.cgroups = groups
	return h.daemon("unshare", slices.Concat([]string{
		"--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--cgroup", "--ipc", "sh", "-ec", kubeNodeScript,
		"sh",
		filepath.Join(h.Dir, "node"), h.Addr.String(), fmt.Sprint(index), admin,
	}, images)...)
}

// nodeCgroups makes a cgroup below the caller's in every hierarchy, and returns their cgroup.procs files.
func (h *Host) nodeCgroups() (members []string, _ error) {
	if _, err := ownCgroup("memory"); err != nil {
		return nil, err
	}
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		parent := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
		group := filepath.Join(parent, "dsort-node-"+filepath.Base(h.cluster.Dir)+"-"+h.Name)
		if err := os.Mkdir(group, 0o755); err != nil {
			return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
		}
		remove := func() error { return removeCgroup(group) }
		h.cluster.undo = append(h.cluster.undo, func() error { return eventually(remove) })
		if hierarchy == "cpuset" {
			const inherit = `for file in cpuset.cpus cpuset.mems; do cat "$1/$file" >"$2/$file"; done`
			if err := h.Script(inherit, parent, group); err != nil {
				return nil, err
			}
		}
		members = append(members, filepath.Join(group, "cgroup.procs"))
	}
	return members, nil
}

// removeCgroup removes one with all that are below it.
func removeCgroup(group string) error {
	var dirs []string
	err := filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
