package kube

import (
	"errors"
	"regexp"
	"strings"

	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
)

// kubectl has one exit code for all failures, and events have one reason for all pods that were not created. Only the
// words tell a failure that may pass from one that will last.
var (
	passing = anyOf(
		// These are the API server's reasons for a request that is worth repeating.
		`\((Conflict|InternalError|ServiceUnavailable|ServerTimeout|Timeout|TooManyRequests)\)`,
		// Admission says "forbidden" for these too. A new namespace lacks its service account for a moment.
		`exceeded quota`, `status unknown for quota`, `serviceaccount "default" not found`, `failed calling webhook`,
		`not yet ready to handle request`, `the server is currently unable`, `etcdserver: (leader|request timed)`,
		// These come from the way to a server.
		`i/o timeout`, `handshake timeout`, `timed out`, `deadline exceeded`, `no answer within`, `\bEOF\b`,
		`connection (refused|reset|lost)`, `was refused`, `GOAWAY`,
	)
	refusing = anyOf(
		`[Ff]orbidden`, `is invalid`, `denied (the )?request`,
		// The shell is not in the image, or the script or the program has failed in a pod. Other codes are signals.
		`executable file not found`, `command terminated with exit code (1|2|126|127)\b`,
	)
	// unconfigured is the server that kubectl tries if it has no configuration.
	unconfigured = anyOf(`localhost:8080\b`)
	// noSuchImage is a registry's final answer, unlike a rate limit or a timeout.
	noSuchImage = anyOf(`: not found`, `manifest unknown`, `pull access denied`)
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// kubectlError is a failure of kubectl. Its message has only the last line of stderr.
type kubectlError struct{ message, stderr string }

func (e *kubectlError) Error() string { return e.message }

// wordsOf returns all that was said about a failure.
func wordsOf(err error) string {
	if failure, ok := errors.AsType[*kubectlError](err); ok {
		return failure.stderr
	}
	return err.Error()
}

// isKnownToPass judges the first request. Until one has worked, an unknown failure is likely the user's configuration.
func isKnownToPass(words string) bool {
	return passing.MatchString(words) && !unconfigured.MatchString(words)
}

// isRefusal judges all later failures, of which an unknown one is worth another try.
func isRefusal(words string) bool { return refusing.MatchString(words) && !passing.MatchString(words) }

// mayPass reports whether another try may get past an error, in a cluster that has taken the Job.
func mayPass(err error) bool {
	_, reported := errors.AsType[*launcher.ReportedError](err)
	_, unfit := errors.AsType[*install.UnfitError](err)
	return !reported && !unfit && !isRefusal(wordsOf(err))
}

// withAdvice adds the remedy to a refusal whose own words do not lead to it.
func withAdvice(refusal string) string {
	switch {
	case strings.Contains(refusal, "security context constraint"):
		return refusal + "; on OpenShift, give a --kube-template with " +
			"`securityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}`"
	case strings.Contains(refusal, "unknown field") && strings.Contains(refusal, "backoffLimitPerIndex"):
		return refusal + "; --kube needs Kubernetes 1.28 or later"
	case strings.Contains(refusal, "failed to download openapi") || unconfigured.MatchString(refusal):
		// The flag that kubectl advises here is not one of dsort's, and would not help.
		cause, _, _ := strings.Cut(refusal, "; if you choose to ignore")
		return cause + "; check that `kubectl version` reaches your cluster, or give --kube-context"
	case strings.Contains(refusal, "pull rate limit"):
		return refusal + "; give --image a copy in your own registry"
	}
	return refusal
}
