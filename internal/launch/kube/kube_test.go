package kube

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"github.com/dsort/dsort/internal/launch/launcher"
)

// test/cluster gives these manifests to a real cluster. make test-cluster also runs these tests, with kubectl.

func must(t testing.TB, err error) {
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
	j := newJob(o, launcher.Request{Workers: 3, Installer: installer(t)})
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

func TestAPodHasOnePreStopHook(t *testing.T) {
	for _, test := range []struct{ image, template, want string }{
		{"", "", `{"exec":{"command":["sh","-c","echo stopped by Kubernetes \u003e/dev/termination-log"]}}`},
		{"dsort:latest", "", `{"exec":{"command":["/usr/bin/dsort","agent","pre-stop"]}}`},
		{"", "containers: [{lifecycle: {preStop: {sleep: {seconds: 1}}}}]", `{"sleep":{"seconds":1}}`},
	} {
		t.Run(test.image+test.template, func(t *testing.T) {
			spec, err := specOf(t, Options{Image: test.image}, test.template)
			must(t, err)
			wantParts(t, spec, `"lifecycle":{"preStop":`+test.want+"}")
		})
	}
	t.Run("moved file", func(t *testing.T) {
		spec, err := specOf(t, Options{}, "containers: [{terminationMessagePath: /tmp/end}]")
		if err != nil || strings.Contains(spec, "preStop") {
			t.Errorf("the pod is %s: %v", spec, err)
		}
	})
}

func TestFlagsShapeThePod(t *testing.T) {
	o := Options{Memory: 1 << 30, Threads: 4, Image: "a\": b\n", Volumes: []string{
		"EmptyDir:1Gi", "hostpath:/mnt/a #b/", "class:gp3:2GB", "claim:books",
	}}
	spec, err := specOf(t, o, "")
	must(t, err)
	wantParts(t, spec, `"image":"a\": b\n"`, `"sizeLimit":"1073741824"`, `"path":"/mnt/a #b"`, `"storage":"2000000000"`,
		`"limits":{"cpu":4,"memory":"2048Mi"},`, `"claimName":"books"`,
		`"requests":{"cpu":4,"ephemeral-storage":1342177280,"memory":"1120Mi"}`)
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

func TestTheDefaultPodAsksForWhatItUses(t *testing.T) {
	spec, err := specOf(t, Options{}, "")
	must(t, err)
	wantParts(t, spec, `{"limits":{"memory":"4096Mi"},"requests":{"cpu":"500m","memory":"2144Mi"}}`,
		`"kubernetes.io/os":"linux"`)
	if runtime.GOOS == "linux" {
		wantParts(t, spec, `{"key":"kubernetes.io/arch","operator":"In","values":["`+runtime.GOARCH+`"]}`)
	}
	if spec, _ := specOf(t, Options{Image: "dsort"}, ""); strings.Contains(spec, "kubernetes.io/arch") {
		t.Errorf("an image that brings the program is kept to one architecture: %s", spec)
	}
}

func TestQuantities(t *testing.T) {
	for q, want := range map[quantity]float64{
		"": 0, "2": 2, "1500m": 1.5, "3k": 3000, "1Ki": 1024, "400M": 4e8, "2Gi": 2 << 30, "1e9": 1e9, "1E": 1e18,
	} {
		if got := q.value(); got != want {
			t.Errorf("%q is %v", q, got)
		}
	}
}

func TestQuotasFollowThePodAsItWasAdmitted(t *testing.T) {
	var p podObject
	must(t, json.Unmarshal([]byte(`{"spec": {
		"volumes": [{"name": "a", "emptyDir": {"sizeLimit": "1k"}}, {"name": "b", "emptyDir": {}},
			{"name": "c", "emptyDir": {"medium": "Memory"}}, {"name": "d", "hostPath": {}}],
		"containers": [{"name": "dsort", "resources": {"limits": {"ephemeral-storage": "2k"}}, "volumeMounts": [
			{"name": "a", "mountPath": "/a"}, {"name": "b", "mountPath": "/b"},
			{"name": "c", "mountPath": "/c"}, {"name": "d", "mountPath": "/d"}]}]}}`), &p))
	wantParts(t, fmt.Sprint(sharedBy(3, p.quotas())), "{[/a] 1000 0 0 ", "{[/a /b] 2000 0 0 ", "{[/a /b] 0 0.15 3 ")
}

func TestATemplateCanDropTheRequestForStorage(t *testing.T) {
	spec, err := specOf(t, Options{Volumes: []string{"emptyDir:1GB"}},
		"containers: [{resources: {requests: {ephemeral-storage: null}}}]")
	must(t, err)
	wantParts(t, spec, `"requests":{"cpu":"500m","memory":"2144Mi"}`)
}

func TestTheOpenShiftExampleNamesNoUserOrGroup(t *testing.T) {
	template, err := os.ReadFile("../../../examples/kubernetes/openshift.yaml")
	must(t, err)
	spec, err := specOf(t, Options{}, string(template))
	must(t, err)
	if strings.Contains(spec, "65532") || !strings.Contains(spec, `"runAsNonRoot":true`) {
		t.Errorf("got %s", spec)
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
		"metadata: {labels: {app.kubernetes.io/instance: x}}\n" + under("spec", bare+"restartPolicy: Always"),
		under("spec", bare), "---\napiVersion: v1\nkind: Pod\nmetadata: {name: x}\n" + under("spec", bare) + "---\n",
		under("spec", bare) + "status: {}",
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
volumes:
- {name: tmp, hostPath: {path: /mnt/nvme}}
- {name: home, hostPath: {path: /mnt/home}}
- {name: volume-0, emptyDir: {medium: Memory}}
- {name: keys, secret: {secretName: keys}}
containers: [{name: worker, resources: {limits: {memory: 32Gi}}}]`)
	must(t, err)
	wantParts(t, spec, `"hostNetwork":true`, `"day":"2026-01-05"`, `{"hostPath":{"path":"/mnt/nvme"},"name":"tmp"}`,
		`{"hostPath":{"path":"/mnt/home"},"name":"home"}`, `{"name":"keys","secret":{"secretName":"keys"}}`,
		`{"medium":"Memory","sizeLimit":"1073741824"}`,
		`"name":"dsort","resources":{"limits":{"memory":"32Gi"},"requests":{"cpu":"500m"}}`)
	if strings.Contains(spec, "retainKeys") {
		t.Errorf("a directive of the patch is left in %s", spec)
	}
}

func TestTemplatesThatAreRefused(t *testing.T) {
	for form, want := range map[string]string{
		"- a": "not a YAML or JSON object", "a: 1\na: 2": "already defined", "a: 1\n---\nb: 2": "several documents",
		"spec: {}\ntolerations: []":          "put it under one of them",
		"containers: [{name: a}, {name: b}]": "several containers",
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
		`{"status": {"containerStatuses": [{"name": "proxy", "state": {"terminated": {"exitCode": 1}}},
			{"name": "dsort", "state": {"running": {}}}]}}`: "",
	} {
		var p podObject
		must(t, json.Unmarshal([]byte(text), &p))
		if got := p.ending(); got != want || p.isRunning() != (want == "") {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
