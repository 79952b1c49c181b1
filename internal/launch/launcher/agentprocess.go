package launcher

const (
	// AgentArgument is the one argument of an agent's process.
	AgentArgument = "agent"
	// PodArgument follows AgentArgument in the first process of a pod, beside which agents are started.
	PodArgument = "pod"
	// RelayArgument follows AgentArgument in a process that starts agents, or the commands that lead to them.
	RelayArgument = "relay"
	// ListenArgument follows AgentArgument in a relay that is reached from another relay.
	ListenArgument = "listen"
)

// ReportedError is a failure that an agent or a worker has reported itself.
type ReportedError struct{ Message string }

func (e *ReportedError) Error() string { return e.Message }
