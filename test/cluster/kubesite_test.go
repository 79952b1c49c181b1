//go:build linux && cluster

package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

const applets = "sh sleep uname sha256sum mkdir mktemp head chmod ln mv rm find touch kill timeout wget"

// newKubernetes returns two nodes, and a third host to launch from. Debian's busybox stands in for the stock image.
func newKubernetes(t *testing.T) *testhosts.Cluster {
	c := newCluster(t, testhosts.Options{Hosts: 3})
	must(t, os.Chmod(c.Dir, 0o755))
	busybox, err := exec.LookPath("busybox")
	must(t, err)
	files := []string{"/bin/busybox=" + busybox}
	for _, name := range strings.Fields(applets) {
		files = append(files, "/bin/"+name+"@busybox")
	}
	images := []string{released(t, "*_"+runtime.GOARCH+".image.tar")}
	for name, entrypoint := range map[string]string{kube.DefaultImage: "", testhosts.PauseImage: "sleep 1000000"} {
		path := filepath.Join(c.Dir, fmt.Sprint(len(images), ".tar"))
		flags := []string{"--name", name, "--entrypoint", entrypoint, "--output", path}
		must(t, exec.Command(packImage, append(flags, files...)...).Run())
		images = append(images, path)
	}
	must(t, c.StartKubernetes(2, images...))
	return c
}

// namespace is one test's. Its user has only the rights of the example's Role.
type namespace struct {
	*testhosts.Cluster
	t        *testing.T
	name     string
	launcher *testhosts.Host
}

func newNamespace(t *testing.T, c *testhosts.Cluster, security string) *namespace {
	n := &namespace{Cluster: c, t: t, name: strings.ToLower(filepath.Base(t.Name())), launcher: c.Hosts[2]}
	n.apply(fmt.Sprintf(
		"{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: %s}}}",
		n.name, security))
	n.admin("apply", "-f", example(t, "role.yaml"))
	n.admin("create", "rolebinding", "dsort", "--role=dsort", "--user="+testhosts.KubeUser)
	return n
}

func example(t *testing.T, name string) string {
	path, err := filepath.Abs("../../examples/kubernetes/" + name)
	must(t, err)
	return path
}

// admin runs kubectl with all rights, and returns its output.
func (n *namespace) admin(args ...string) string {
	n.t.Helper()
	cmd := n.launcher.Command(n.t.Context(), "kubectl",
		append([]string{"--context=" + testhosts.KubeAdmin, "--namespace=" + n.name}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		n.t.Fatalf("kubectl %q: %v: %s", args, err, &stderr)
	}
	return string(output)
}

func (n *namespace) file(content string) string {
	file, err := os.CreateTemp(n.launcher.Dir, n.name)
	must(n.t, err)
	_, err = file.WriteString(content)
	must(n.t, errors.Join(err, file.Close()))
	return file.Name()
}

func (n *namespace) apply(manifest string) {
	n.admin("apply", "-f", n.file("---\n"+strings.ReplaceAll(manifest, "\t", " ")))
}

func (n *namespace) start(args ...string) *process {
	n.t.Helper()
	return start(n.t, n.launcher, nil, dsort, n.args(args...)...)
}

// args has the pods request next to no cores, unless they have a template, since all cases share two small nodes.
func (n *namespace) args(args ...string) []string {
	if !slices.Contains(args, "--kube-template") {
		args = append(args, "--kube-template", n.file("containers: [{resources: {requests: {cpu: 10m}}}]"))
	}
	return append(args, "--kube", "--kube-namespace", n.name, "--json", n.name+".json")
}

func (n *namespace) wantSuccess(p *process) *resultfile.Trial {
	n.t.Helper()
	p.wantExit(0)
	must(n.t, n.leftovers())
	return readTrial(n.t, filepath.Join(n.launcher.Dir, n.name+".json"))
}

func (n *namespace) wantFailure(p *process, reasons ...string) {
	n.t.Helper()
	_, complaint, _ := strings.Cut("\n"+p.wantExit(1), "\ndsort: ")
	wantText(n.t, complaint, reasons...)
	must(n.t, n.leftovers())
}

// interrupt ends a command, and returns its stderr once its Job has gone.
func (n *namespace) interrupt(p *process) string {
	n.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGINT) // it may have given up
	said := p.wantExit(1)
	await(n.t, n.leftovers)
	return said
}

// endPod runs a script that ends a pod. The pod may end before the script does, which kubectl reports as a failure.
func (n *namespace) endPod(pod, script string) {
	<-start(n.t, n.launcher, nil, "kubectl", "exec", "--namespace", n.name, pod, "-c", "dsort", "--",
		"sh", "-c", script).done
}

func (n *namespace) leftovers() error {
	if left := n.admin("get", "jobs,pods,secrets,services", "--output=name"); left != "" {
		return fmt.Errorf("the cluster is left with %s", left)
	}
	return nil
}

// pod returns the name of the pod that runs with an index.
func (n *namespace) pod(index int) string {
	return strings.TrimSpace(n.admin("get", "pods", "--output=name", "--field-selector=status.phase=Running",
		fmt.Sprint("--selector=batch.kubernetes.io/job-completion-index=", index)))
}

// sharedDir returns a directory that every node has, and that pods may write in.
func (n *namespace) sharedDir(name string) string {
	dir := filepath.Join(n.Dir, n.name+"-"+name)
	must(n.t, errors.Join(os.Mkdir(dir, 0o777), os.Chmod(dir, 0o777)))
	return dir
}

// addVolume gives the cluster a volume of a class that is named like the namespace, and returns its directory.
func (n *namespace) addVolume(name, mode string) string {
	dir := n.sharedDir(name)
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {
		storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [%[3]s], hostPath: {path: %[4]s}}}`,
		n.name, name, mode, dir))
	return dir
}

// addLocalVolume is addVolume for a volume that only root can write in, and whose files the kubelet gives to a pod's
// fsGroup, as it does on a cloud's disks. It does not do that for a host path.
func (n *namespace) addLocalVolume(name, mode string) string {
	dir := filepath.Join(n.Dir, n.name+"-"+name)
	must(n.t, errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)))
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {
		storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [%[3]s], local: {path: %[4]s},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
			{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`,
		n.name, name, mode, dir))
	return dir
}

// addClaim claims a volume that all pods can mount.
func (n *namespace) addClaim(name string) {
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {
		storageClassName: %s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`, name, n.name))
}
