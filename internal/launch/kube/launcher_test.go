package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/launch/agent"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/test/actor"
)

func TestMain(m *testing.M) {
	agent.ServeIfAgent(&agent.Extension{})
	actor.Main(m, actor.Play)
}

var loadInstaller = sync.OnceValues(func() (*install.Installer, error) { return install.New(nil) })

func installer(t *testing.T) *install.Installer {
	in, err := loadInstaller()
	must(t, err)
	return in
}

// standIn is a kubectl that gives prepared answers in turn, and repeats the last. An answer that is no JSON fails.
const standIn = `#!/bin/sh
cd "${0%/*}"
echo "$*" >>calls
case $* in
create*) kind=create ;;
get*pods*) kind=pods ;;
delete\ pod*) kind=delete ;;
exec*) echo $$ >>streams; XDG_CACHE_HOME=$PWD/$4 exec sh ;;
*) exit ;;
esac
set -- "$kind".*
[ -e "$1" ] || exit 0
answer=$(cat "$1")
[ $# = 1 ] || rm "$1"
case $answer in
{*) printf '%s\n' "$answer" ;;
*) printf '%s\n' "$answer" >&2; exit 1 ;;
esac
`

// answers are the stand-in's, for "create", "pods" and "delete".
type answers map[string][]string

// standInJob returns a job whose kubectl is the stand-in, and a function that returns the calls so far.
func standInJob(t testing.TB, request launcher.Request, prepared answers) (_ *job, calls func() string) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "kubectl"), []byte(standIn), 0o700))
	for kind, texts := range prepared {
		for i, text := range texts {
			must(t, os.WriteFile(fmt.Sprint(dir, "/", kind, ".", i), []byte(text), 0o600))
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	request.JoinTimeout = time.Minute
	request.Note = func(string) {}
	return newJob(Options{}, request), func() string {
		text, err := os.ReadFile(filepath.Join(dir, "calls"))
		must(t, err)
		return string(text)
	}
}

func podJSON(name string, index int, status string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q, "annotations": {%q: "%d"}}, "spec": {"nodeName": "n%[3]d"},
		"status": {%s}}`, name, indexKey, index, status)
}

func podsJSON(pods ...string) string { return `{"items": [` + strings.Join(pods, ",") + `]}` }

const isUp = `"containerStatuses": [{"name": "dsort", "state": {"running": {}}}]`

func waitsFor(reason, message string) string {
	return fmt.Sprintf(`"containerStatuses": [{"name": "dsort", "state": {"waiting": {"reason": %q, "message": %q}}}]`,
		reason, message)
}

func TestTheJobIsCreatedDespitePassingErrors(t *testing.T) {
	j, _ := standInJob(t, launcher.Request{}, answers{"create": {
		`Error from server (Conflict): Operation cannot be fulfilled on resourcequotas "q"`,
		`Error from server (AlreadyExists): jobs.batch "dsort-1" already exists`,
	}})
	must(t, j.create(t.Context(), nil))
	for refusal, want := range map[string]string{
		`Error from server (Forbidden): jobs.batch is forbidden`:     "forbidden",
		`The connection to the server localhost:8080 was refused`:    "8080",
		`failed to download openapi; if you choose to ignore these`:  "openapi; check that `kubectl version`",
		`strict decoding: unknown field "spec.backoffLimitPerIndex"`: "1.28 or later",
	} {
		j, calls := standInJob(t, launcher.Request{}, answers{"create": {refusal}})
		wantParts(t, fmt.Sprint(j.create(t.Context(), nil)), want)
		if strings.Count(calls(), "create") != 1 || j.mayExist {
			t.Errorf("%s led to %s", refusal, calls())
		}
	}
}

func TestPodsAreAwaitedThroughPassingErrors(t *testing.T) {
	j, _ := standInJob(t, launcher.Request{Workers: 2}, answers{"pods": {
		"Error from server: etcdserver: leader changed",
		podsJSON(podJSON("a", 0, waitsFor("ImagePullBackOff", "429 Too Many Requests")),
			podJSON("b", 1, `"phase": "Failed", "reason": "OutOfcpu"`)),
		podsJSON(podJSON("c", 1, isUp), podJSON("a", 0, isUp)),
	}})
	starts, err := j.awaitAll(t.Context())
	must(t, err)
	if starts[0].Name != "a" || starts[1].Name != "c" {
		t.Errorf("got %+v", starts)
	}
}

func TestAPodThatWillNotRunFailsTheLaunchOrIsLeftOut(t *testing.T) {
	for want, status := range map[string]string{
		"x:1: not found": waitsFor("ErrImagePull", "failed to resolve x:1: not found"),
		"exit code 2":    `"containerStatuses": [{"name": "dsort", "state": {"terminated": {"exitCode": 2}}}]`,
	} {
		j, _ := standInJob(t, launcher.Request{Workers: 2},
			answers{"pods": {podsJSON(podJSON("a", 0, status), podJSON("b", 1, isUp))}})
		_, err := j.awaitAll(t.Context())
		wantParts(t, fmt.Sprint(err), want)

		j.LeavesOut = true
		starts, err := j.awaitAll(t.Context())
		must(t, err)
		_, err = j.machines(starts)[0].Start(t.Context())
		wantParts(t, fmt.Sprint(err), want)
		if mayPass(err) || !starts[1].runs {
			t.Errorf("got %+v", starts)
		}
	}
}

func TestAPodThatASidecarHoldsIsDeleted(t *testing.T) {
	held := podsJSON(podJSON("a", 0, `"phase": "Running", "containerStatuses": [
		{"name": "dsort", "state": {"terminated": {"exitCode": 137}}}, {"name": "proxy", "state": {"running": {}}}]`))
	j, calls := standInJob(t, launcher.Request{}, answers{"pods": {held, podsJSON(podJSON("b", 0, isUp))}})
	next, err := j.awaitSuccessor(t.Context(), pod{Name: "a"})
	must(t, err)
	wantParts(t, calls()+"next is "+next.Name, "delete pod a ", "next is b")

	j, _ = standInJob(t, launcher.Request{}, answers{"pods": {held}, "delete": {`pods "a" is forbidden`}})
	_, err = j.awaitSuccessor(t.Context(), pod{Name: "a"})
	wantParts(t, fmt.Sprint(err), "allow the verb delete on pods")
}

func TestAPodThatDoesNotRunInTimeIsNamedWithItsReason(t *testing.T) {
	const reason = "toomanyrequests: You have reached your unauthenticated pull rate limit"
	j, _ := standInJob(t, launcher.Request{Workers: 2, LeavesOut: true},
		answers{"pods": {podsJSON(podJSON("a", 0, waitsFor("ErrImagePull", reason)), podJSON("b", 1, isUp))}})
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	j.Note = func(string) { expire() }
	starts := []start{{}, {pod: pod{Index: 1}}}
	err := j.await(expiring{ctx}, starts, j.selector(), false)
	wantParts(t, fmt.Sprint(err), "did not run within", reason, "your own registry", "raise --join-timeout")
	if mayPass(starts[0].failure) || !starts[1].runs {
		t.Errorf("got %+v", starts)
	}
}

// expiring is a context whose deadline passes when it is canceled.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestWhichFailuresMayPass(t *testing.T) {
	for words, want := range map[string]bool{
		`Error creating: Operation cannot be fulfilled on resourcequotas "q": the object has been modified`: true,
		`Error creating: Internal error occurred: failed calling webhook "w": context deadline exceeded`:    true,
		`Error creating: pods "p" is forbidden: status unknown for quota: q, resources: pods`:               true,
		`Error creating: pods "p" is forbidden: exceeded quota: q`:                                          true,
		`Error from server: error dialing backend: No agent available`:                                      true,
		`command terminated with exit code 137`:                                                             true,
		`Error creating: pods "p" is forbidden: failed quota: q: must specify limits.cpu`:                   false,
		`Error creating: admission webhook "w" denied the request: no`:                                      false,
		`pods "p" is forbidden: User "u" cannot create resource "pods/exec"`:                                false,
		`command terminated with exit code 1 (exit status 1)`:                                               false,
	} {
		if got := mayPass(errors.New(words)); got != want {
			t.Errorf("%s: got %v", words, got)
		}
	}
}
