package launcher

const (
	// AgentArgument is the one argument of an agent's process.
	AgentArgument = "agent"
	// PodArgument follows AgentArgument in the first process of a pod, beside which agents are started.
	PodArgument = "pod"
	// PreStopArgument follows AgentArgument in the preStop hook of a pod that has no shell.
	PreStopArgument = "pre-stop"
	// RelayArgument follows AgentArgument in a process that starts agents, or the commands that lead to them.
	RelayArgument = "relay"
	// ListenArgument follows AgentArgument in a relay that is reached from another relay.
	ListenArgument = "listen"
)

// A pod's preStop hook writes StopMark to StopFile before Kubernetes sends its one SIGTERM. The kernel drops that
// signal while a container's first process has no handler, as at its start and in an exec. So that process looks at the
// file once it has a handler. Kubernetes makes this file for each container anew, whatever volumes the pod has.
const (
	StopFile = "/dev/termination-log"
	StopMark = "stopped by Kubernetes"
)

// ReportedError is a failure that an agent or a worker has reported itself.
type ReportedError struct{ Message string }

func (e *ReportedError) Error() string { return e.Message }
