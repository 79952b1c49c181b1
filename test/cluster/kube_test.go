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

// The cases share one cluster. Those that take a host path cannot be restricted.
func TestKubernetes(t *testing.T) {
	c := newKubernetes(t)
	// This case runs alone, since its pods would keep the others from the cores.
	t.Run("many", func(t *testing.T) { manyPodsShareOneStream(t, newNamespace(t, c, "restricted")) })
	for _, test := range []struct {
		name, security string
		run            func(*testing.T, *namespace)
	}{
		{"deleted", "restricted", deletedPodIsReplaced}, {"evicted", "restricted", evictionIsReported},
		{"missing", "restricted", probeLeavesOutAMissingPod},
		{"vanished", "restricted", vanishedLauncherLeavesNothing}, {"memory", "restricted", killForMemoryIsReported},
		{"bench", "restricted", benchFollowsThePodsLimits}, {"claims", "restricted", claimsHoldTheData},
		{"refused", "restricted", podsThatCannotRunAreReported}, {"ended", "privileged", endedLauncherLeavesNothing},
		{"image", "restricted", releasedImageRuns}, {"modes", "restricted", claimKeepsItsOwnersAndModes},
		{"sidecar", "restricted", podWithASidecarIsReplaced}, {"quota", "restricted", aFullQuotaIsAwaited},
		{"deaf", "restricted", podThatMissesItsSignalEnds},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, newNamespace(t, c, test.security))
		})
	}
}

func limits(cpu, memory string) string {
	return fmt.Sprintf("containers: [{resources: {requests: {cpu: 10m}, limits: {cpu: %q, memory: %s}}}]", cpu, memory)
}

func benchFollowsThePodsLimits(t *testing.T, n *namespace) {
	trial := n.wantSuccess(n.start("bench", "--size=40MB", "--no-probe", "--kube-template",
		n.file(limits("1", "400M"))))
	var nodes []string
	for _, w := range trial.Workers {
		node, _, _ := strings.Cut(w.Name, "/")
		if nodes = append(nodes, node); w.Memory/1e6 != 199 && w.Memory != 200e6 || w.Threads != 1 {
			t.Errorf("%s has %d bytes and %d threads", w.Name, w.Memory, w.Threads)
		}
	}
	slices.Sort(nodes)
	if !slices.Equal(nodes, []string{"node1", "node2"}) || !*trial.Valid {
		t.Errorf("it ran on %q", nodes)
	}
	p := n.start("probe", "--workers=3", "--memory=100MB")
	if trial := n.wantSuccess(p); len(trial.Workers) != 3 || trial.Workers[2].Limits.TCP <= 0 {
		t.Errorf("the probe has %+v", trial.Workers)
	}
	wantText(t, p.stderr.String(), "3 pods run on 2 nodes")
}

func claimsHoldTheData(t *testing.T, n *namespace) {
	n.addLocalVolume("a", "ReadWriteOnce")
	n.addLocalVolume("b", "ReadWriteOnce")
	trial := n.wantSuccess(n.start("bench", "--size=10MB", "--no-probe", "--kube-volume=class:"+n.name+":1GB"))
	wantText(t, trial.Workers[0].Name, ":/scratch/0")
	await(t, func() error {
		if left := n.admin("get", "persistentvolumeclaims", "--output=name"); left != "" {
			return errors.New(left)
		}
		return nil
	})

	dir := n.addVolume("books", "ReadWriteMany")
	n.addClaim("books")
	must(t, os.WriteFile(dir+"/book", []byte("to be or not to be\n"), 0o644))
	n.wantSuccess(n.start("mr", "wc", "/mnt/books/book", "-o", "/mnt/books/out", "--kube-volume=claim:books"))
	wantOutput(t, dir+"/out", "be 2", "not 1", "or 1", "to 2")
}

func claimKeepsItsOwnersAndModes(t *testing.T, n *namespace) {
	dir := n.addLocalVolume("books", "ReadWriteMany")
	n.addClaim("books")
	must(t, errors.Join(
		os.WriteFile(dir+"/book", []byte("to be or not to be\n"), 0o644), os.WriteFile(dir+"/key", nil, 0o600),
		os.Mkdir(dir+"/results", 0o755), os.Chown(dir+"/results", 65532, 0)))
	describe := func() string {
		text, err := exec.Command("stat", "--format=%n %a %u:%g", dir, dir+"/book", dir+"/key", dir+"/results").Output()
		must(t, err)
		return string(text)
	}
	before := describe()
	count := func(input, output string, flags ...string) *process {
		line := []string{"mr", "wc", "/mnt/books/" + input, "-o", "/mnt/books/" + output, "--kube-volume=claim:books"}
		return n.start(append(line, flags...)...)
	}
	n.wantSuccess(count("book", "results/words"))
	wantOutput(t, dir+"/results/words", "be 2", "not 1", "or 1", "to 2")
	if after := describe(); after != before {
		t.Fatalf("the volume had\n%sand has\n%s", before, after)
	}
	n.wantFailure(count("book", "words"), "/mnt/books/words", "permission denied", "user 65532", "runAsUser")

	n.addLocalVolume("scratch", "ReadWriteOnce")
	n.wantFailure(count("book", "results/more", "--workers=1", "--kube-volume=class:"+n.name+":1GB"),
		"/scratch/1", "permission denied", "use emptyDir")
	if after := describe(); after != before {
		t.Errorf("the volume had\n%sand has\n%s", before, after)
	}
}

func podsThatCannotRunAreReported(_ *testing.T, n *namespace) {
	for reason, flags := range map[string][]string{
		"127.0.0.1:1/none": {"--image=127.0.0.1:1/none"}, `"none" not found`: {"--kube-volume=class:none:1GB"},
		"didn't match Pod's node affinity/selector": {"--kube-template", example(n.t, "template.yaml")},
		"Insufficient ephemeral-storage":            {"--size=1PB"},
	} {
		p := n.start(append([]string{"bench"}, flags...)...)
		p.awaitText(&p.stderr, reason)
		wantText(n.t, n.interrupt(p), "waiting up to", "dsort: stopped")
	}
	n.wantFailure(n.start("bench", "--kube-volume=class:none:1GB", "--join-timeout=1s"), "--join-timeout")
	n.wantFailure(n.start("bench", "--size=200MB", "--kube-volume=emptyDir:50MB"),
		"too little disk space at /scratch/0", "exceeds the size of its emptyDir")
	n.wantFailure(n.start("bench", "--kube-volume=hostPath:/mnt"), `violates PodSecurity "restricted`)
	n.wantFailure(start(n.t, n.launcher, nil, dsort, "bench", "--kube"), "forbidden", `namespace "default"`)
}

// startSlow returns in the first phase of a job that has several seconds to go.
func (n *namespace) startSlow(flags ...string) *process {
	p := n.start(append([]string{
		"bench", "--size=200MB", "--no-probe", "--kube-template", n.file(limits("100m", "1G")),
	}, flags...)...)
	p.awaitText(&p.stderr, "sort:")
	return p
}

func deletedPodIsReplaced(t *testing.T, n *namespace) {
	p := n.startSlow("--worker-timeout=1m")
	// The job cannot end while its master is stopped.
	p.whileStopped(func() {
		if specs := n.admin("get", "jobs,pods", "--output=yaml"); strings.Contains(specs, "TOKEN") {
			t.Errorf("the token is in %s", specs)
		}
		n.admin("delete", n.pod(1))
	})
	trial := n.wantSuccess(p)
	isLoss := func(f resultfile.Fault) bool { return f.Kind == resultfile.FaultWorker }
	if !*trial.Valid || !slices.ContainsFunc(trial.Faults, isLoss) {
		t.Errorf("valid %v, with the faults %+v", *trial.Valid, trial.Faults)
	}
	wantText(t, p.stderr.String(), "it was deleted")
}

func podWithASidecarIsReplaced(t *testing.T, n *namespace) {
	p := n.start("bench", "--size=10MB", "--no-probe", "--workers=1", "--trials=1000", "--kube-template", n.file(`
containers:
- {name: dsort, resources: {requests: {cpu: 10m}, limits: {cpu: 100m}}}
- name: proxy
  image: `+kube.DefaultImage+`
  command: [sh, -c, 'trap exit TERM; sleep 1000 & wait']
  securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`))
	p.awaitText(&p.stderr, "sort:")
	first := n.pod(0)
	n.endPod(first, "kill 1")
	await(t, func() error {
		if now := n.pod(0); now == "" || strings.Contains(now, first) {
			return fmt.Errorf("%s has not been replaced", first)
		}
		return nil
	})
	wantText(t, p.stderr.String(), "exit code 143")
	n.interrupt(p)
}

// The first process has no handler when its SIGTERM comes, and would otherwise stay for the whole grace period.
func podThatMissesItsSignalEnds(t *testing.T, n *namespace) {
	const missSignal = "until [ -s /dev/termination-log ]; do sleep 1; done; sleep 3; "
	const program = "exec dsort/bin/dsort-* agent "
	// The second hook is that of an image without a shell.
	for _, hook := range []string{"", "lifecycle: {preStop: {exec: {command: [sh, -c, '" + program + "pre-stop']}}}"} {
		n.wantSuccess(n.start("bench", "--size=1MB", "--no-probe", "--workers=1", "--kube-template", n.file(`
containers:
- command: [sh, -c, '`+missSignal+program+`pod']
  resources: {requests: {cpu: 10m}}
  `+hook)))
	}

	// This pod never gets the program, so its shell must end it.
	dry := n.start("bench", "--size=1MB", "--workers=1", "--dry-run")
	dry.wantExit(0)
	wantText(t, dry.stdout.String(), "trap ")
	n.apply(strings.Replace(dry.stdout.String(), "trap ", missSignal+"trap ", 1))
	await(t, func() error {
		if n.pod(0) == "" {
			return errors.New("the pod does not run")
		}
		return nil
	})
	n.admin("delete", "jobs", "--all", "--cascade=foreground", "--timeout=100s")
}

func aFullQuotaIsAwaited(t *testing.T, n *namespace) {
	n.admin("create", "quota", "pods", "--hard=pods=0")
	p := n.start("bench", "--size=1MB", "--no-probe", "--workers=1", "--kube-template", n.file(limits("1", "400M")+`
volumes: [{name: added, emptyDir: {}}]`))
	p.awaitText(&p.stderr, "for a pod: FailedCreate")
	n.admin("delete", "quota", "pods")
	n.wantSuccess(p)
	wantText(t, p.stderr.String(), "quota")
}

func probeLeavesOutAMissingPod(t *testing.T, n *namespace) {
	p := n.start("probe", "--workers=2", "--memory=100MB", "--kube-template", n.file(limits("1", "400M")+`
initContainers:
- name: refuse
  image: `+kube.DefaultImage+`
  command: [sh, -c, 'exit $((JOB_COMPLETION_INDEX * 7))']
  securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`))
	wantText(t, p.wantExit(1)+p.stdout.String(), "exit code 7")
	if trial := readTrial(t, filepath.Join(n.launcher.Dir, n.name+".json")); len(trial.Workers) != 1 {
		t.Errorf("the probe has %+v", trial.Workers)
	}
	await(t, n.leftovers)
}

func manyPodsShareOneStream(t *testing.T, n *namespace) {
	const pods = 9
	p := n.start("bench", "--size=9MB", "--no-probe", fmt.Sprint("--workers=", pods), "--memory=64MB",
		"--transport=tcp", "--worker-timeout=30s", "--kube-template", n.file(limits("1", "400M")))
	if trial := n.wantSuccess(p); len(trial.Workers) != pods || !*trial.Valid {
		t.Errorf("%d workers, valid %v", len(trial.Workers), *trial.Valid)
	}
	program, err := os.Stat(dsort)
	must(t, err)
	if copies := sent(t, n.launcher, testhosts.First) / program.Size(); copies >= pods {
		t.Errorf("the launcher has sent %d copies of the program", copies)
	}
	if said := p.stderr.String(); strings.Contains(said, "stream of its own") {
		t.Errorf("the relay was not used: %s", said)
	}
}

func evictionIsReported(_ *testing.T, n *namespace) {
	p := n.startSlow("--trials=1000", "--kube-template",
		n.file(limits("100m", "1G")+"\nvolumes: [{name: tmp, emptyDir: {sizeLimit: 1M}}]"))
	n.endPod(n.pod(0), "head -c 2000000 /dev/zero >/tmp/filler")
	p.awaitText(&p.stderr, "Usage of EmptyDir volume")
	n.interrupt(p)
}

func killForMemoryIsReported(_ *testing.T, n *namespace) {
	p := n.start("bench", "--size=400MB", "--no-probe", "--workers=1", "--memory=1GB", "--cold",
		"--kube-template", n.file("containers: [{resources: {requests: {memory: 150M}, limits: {memory: 150M}}}]"))
	p.awaitText(&p.stderr, "OOMKilled")
	n.interrupt(p)
}

func endedLauncherLeavesNothing(t *testing.T, n *namespace) {
	dir := n.sharedDir("disk")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p := n.startSlow("--trials=1000", "--kube-volume=hostPath:"+dir)
		must(t, syscall.Kill(-p.cmd.Process.Pid, signal))
		<-p.done
		await(t, n.leftovers)
		if left, _ := filepath.Glob(dir + "/*"); len(left) > 0 {
			t.Errorf("after %v the nodes have %q", signal, left)
		}
	}
}

// A launcher that is stopped can do no more than one whose host is gone. Its pod never runs, so only the Job can act.
func vanishedLauncherLeavesNothing(t *testing.T, n *namespace) {
	p := n.start("bench", "--kube-template", example(t, "template.yaml"), "--join-timeout=20s")
	for n.leftovers() == nil {
		select {
		case <-p.done:
			t.Skipf("the launcher has ended before its Job was seen: %s", &p.stderr)
		default:
		}
	}
	_ = p.cmd.Process.Signal(syscall.SIGSTOP) // on a slow machine it may have given up
	await(t, n.leftovers)
	_ = p.cmd.Process.Kill()
}

func releasedImageRuns(t *testing.T, n *namespace) {
	program := released(t, "linux_linux_"+runtime.GOARCH+"*/dsort")
	n.wantSuccess(start(t, n.launcher, nil, program,
		n.args("bench", "--size=10MB", "--no-probe", "--image=dsort:latest")...))

	job, err := os.ReadFile(example(t, "job.yaml"))
	must(t, err)
	n.apply(strings.Replace(string(job), "--size=1GB", "--size=20MB, --no-probe, --json=-", 1))
	n.admin("wait", "--for=condition=complete", fmt.Sprint("--timeout=", hangTimeout), "job/dsort-bench")
	wantText(t, n.admin("logs", "job/dsort-bench"), `"valid": true`, `"memory": 536870912`, `"threads": 1`)
}
