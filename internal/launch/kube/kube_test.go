package kube

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"github.com/dsort/dsort/internal/launch/launcher"
)

// test/cluster gives these manifests to a real cluster. make test-cluster also runs these tests, with kubectl.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// specOf returns the pod's spec as JSON with sorted keys, less the Job's name.
func specOf(t *testing.T, o Options, template string) (string, error) {
	t.Helper()
	if template != "" {
		o.Template = filepath.Join(t.TempDir(), "template")
		must(t, os.WriteFile(o.Template, []byte(template), 0o600))
	}
	if err := o.Check(); err != nil {
		return "", err
	}
	if _, err := exec.LookPath("kubectl"); err != nil && template != "" {
		t.Skip("merging a template needs kubectl")
	}
	t.Setenv("KUBECONFIG", os.DevNull)
	j := newJob(o, launcher.Request{Workers: 3})
	manifest, err := j.render(t.Context())
	must(t, err)
	var job struct {
		Spec struct{ Template struct{ Spec map[string]any } }
	}
	must(t, yaml.Unmarshal(manifest, &job))
	text, err := json.Marshal(job.Spec.Template.Spec)
	return strings.ReplaceAll(string(text), j.name, "NAME"), err
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s is missing from %s", part, text)
		}
	}
}

func TestFlagsShapeThePod(t *testing.T) {
	o := Options{Memory: 1 << 30, Threads: 4, Image: "a\": b\n", Volumes: []string{
		"EmptyDir:1Gi", "hostpath:/mnt/a #b/", "class:gp3:2GB", "claim:books",
	}}
	spec, err := specOf(t, o, "")
	must(t, err)
	wantParts(t, spec, `"image":"a\": b\n"`, `"sizeLimit":"1073741824"`, `"path":"/mnt/a #b"`, `"storage":"2000000000"`,
		`"limits":{"cpu":"4","memory":"2048Mi"},"requests":{"cpu":"4","memory":"1120Mi"}`, `"claimName":"books"`)
	if got := o.Disks(); !slices.Equal(got, []string{"/scratch/0", "/mnt/a #b", "/scratch/2"}) {
		t.Errorf("the disks are %q", got)
	}
	if got := (&Options{Volumes: []string{"claim:books"}}).Disks(); !slices.Equal(got, []string{"/scratch/1"}) {
		t.Errorf("with only a claim, the disks are %q", got)
	}
	for _, bad := range []string{"", "nfs:a", "emptyDir:100", "emptyDir:1,5GB", "hostPath:a", "class:gp3",
		"claim:A/b"} {
		if err := (&Options{Volumes: []string{bad}}).Check(); err == nil {
			t.Errorf("%q is taken", bad)
		}
	}
}

func TestNoPodWithTheUsersDataHasAnFSGroup(t *testing.T) {
	for _, test := range []struct {
		volumes, template string
		want              bool
	}{
		{"class:gp3:1GB", "", true},
		{"class:gp3:1GB hostPath:/mnt", "volumes: [{name: keys, secret: {secretName: keys}}]", true},
		{"claim:books", "", false},
		{"class:gp3:1GB claim:books", "", false},
		{"class:gp3:1GB", "volumes: [{name: books, persistentVolumeClaim: {claimName: books}}]", false},
		{"", "volumes: [{name: tmp, emptyDir: null, iscsi: {lun: 0}}]", false},
		{"claim:books", "securityContext: {fsGroup: 7}", true},
	} {
		t.Run("", func(t *testing.T) {
			spec, err := specOf(t, Options{Volumes: strings.Fields(test.volumes)}, test.template)
			must(t, err)
			if strings.Contains(spec, "fsGroup") != test.want {
				t.Errorf("%+v gives %s", test, spec)
			}
		})
	}
}

func TestOnlyTheReleasedImageHasTheProgram(t *testing.T) {
	for image, want := range map[string]bool{
		"dsort": true, "example.com:5000/team/dsort:1.2": true, "dsort@sha256:12": true,
		"": false, "dsort:5000/busybox": false, "my-dsort": false,
	} {
		if got := (&Options{Image: image}).hasProgram(); got != want {
			t.Errorf("%q: got %v", image, got)
		}
	}
}

func TestEveryFormOfATemplateGivesTheSamePod(t *testing.T) {
	const bare = "tolerations: [{key: a}]\nsecurityContext: {runAsUser: null}\n" +
		"containers: [{name: main, env: [{name: A, value: b}]}]\n"
	want, err := specOf(t, Options{}, bare)
	must(t, err)
	wantParts(t, want, `"tolerations":[{"key":"a"}]`, `{"name":"A","value":"b"}`, `"name":"HOME"`,
		`"runAsNonRoot":true`)
	if strings.Contains(want, "runAsUser") || strings.Contains(want, "main") {
		t.Errorf("got %s", want)
	}
	under := func(key, text string) string { return key + ":\n  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n" }
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(bare)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, form := range []string{
		under("spec", bare), "---\napiVersion: v1\nkind: Pod\nmetadata: {name: x}\n" + under("spec", bare) + "---\n",
		"kind: Job\n" + under("spec", under("template", under("spec", bare))),
		"\ufeff\r\n" + strings.ReplaceAll(bare, "\n", "\r\n"), string(wide),
	} {
		if got, err := specOf(t, Options{}, form); got != want {
			t.Errorf("%q gives %s, %v", form, got, err)
		}
	}
}

func TestATemplateMeansWhatItDoesToKubectl(t *testing.T) {
	spec, err := specOf(t, Options{Volumes: []string{"emptyDir:1Gi"}}, `
hostNetwork: yes
nodeSelector: {day: 2026-01-05}
volumes: [{name: tmp, hostPath: {path: /mnt/nvme}}, {name: volume-0, emptyDir: {medium: Memory}}]
containers: [{name: worker, resources: {limits: {memory: 32Gi}}}]`)
	must(t, err)
	wantParts(t, spec, `"hostNetwork":true`, `{"day":"2026-01-05"}`, `{"hostPath":{"path":"/mnt/nvme"},"name":"tmp"}`,
		`{"medium":"Memory","sizeLimit":"1073741824"}`, `"name":"dsort","resources":{"limits":{"memory":"32Gi"}}`)
	if strings.Contains(spec, "retainKeys") {
		t.Errorf("a directive of the patch is left in %s", spec)
	}
}

func TestTemplatesThatAreRefused(t *testing.T) {
	for form, want := range map[string]string{
		"- a": "not a YAML or JSON object", "a: 1\na: 2": "already defined", "a: 1\n---\nb: 2": "several documents",
		"spec: {}\ntolerations: []": "put it under one of them",
	} {
		if _, err := specOf(t, Options{}, form); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", form, err)
		}
	}
}

func TestPodsTellWhyTheyEnd(t *testing.T) {
	const running = `"containerStatuses": [{"name": "dsort", "state": {"running": {}}}]`
	for text, want := range map[string]string{
		`{"status": {` + running + `}}`:                                                 "",
		`{"metadata": {"deletionTimestamp": "now"}, "status": {` + running + `}}`:       deleted,
		`{"status": {"phase": "Failed", "reason": "Evicted", "message": "low\n disk"}}`: "Evicted: low disk",
		`{"metadata": {"deletionTimestamp": "now"}, "status": {"conditions": [
			{"type": "DisruptionTarget", "status": "True",
				"reason": "PreemptionByScheduler"}]}}`: "PreemptionByScheduler",
		`{"status": {"containerStatuses": [{"name": "dsort", "state": {"terminated": {
			"reason": "OOMKilled", "exitCode": 137}}}]}}`: "OOMKilled (exit code 137)",
	} {
		var p podObject
		must(t, json.Unmarshal([]byte(text), &p))
		if got := p.ending(); got != want || p.isRunning() != (want == "") {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
