package cluster

import (
	"errors"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/launch/process"
)

// HostError is a failure that some hosts share.
type HostError struct {
	// Hosts is empty where all runs on this host.
	Hosts []string
	Err   error
	// Agent is set if the failure is that of one call.
	Agent *Agent
}

func (e *HostError) Error() string { return onHosts(e.Hosts, process.OneLine(e.Err.Error())) }
func (e *HostError) Unwrap() error { return e.Err }

func onHosts(hosts []string, text string) string {
	if len(hosts) == 0 {
		return text
	}
	return strings.Join(hosts, ", ") + ": " + text
}

// names returns the names of agents' hosts, or none if all runs on this host.
func (c *Cluster) names(agents ...*Agent) (names []string) {
	for _, a := range agents {
		if !c.IsLocal() && !slices.Contains(names, a.Host.Name) {
			names = append(names, a.Host.Name)
		}
	}
	return names
}

// groupBy groups the agents by the texts that say returns for them, in order of first appearance.
func (c *Cluster) groupBy(say func(*Agent) []string) (texts []string, agents map[string][]*Agent) {
	agents = map[string][]*Agent{}
	for _, a := range c.Agents {
		for _, text := range say(a) {
			if agents[text] == nil {
				texts = append(texts, text)
			}
			agents[text] = append(agents[text], a)
		}
	}
	return texts, agents
}

// NoteEach notes each text that say returns once, with all the hosts for which it does.
func (c *Cluster) NoteEach(say func(*Agent) []string) {
	texts, agents := c.groupBy(say)
	for _, text := range texts {
		c.Note(onHosts(c.names(agents[text]...), text))
	}
}

// Failures returns a *HostError for each way in which agents have failed their checks or been lost.
func (c *Cluster) Failures() (err error) {
	texts, agents := c.groupBy(func(a *Agent) []string {
		if a.failure == nil {
			return nil
		}
		return []string{a.failure.Error()}
	})
	for _, text := range texts {
		err = errors.Join(err, &HostError{Hosts: c.names(agents[text]...), Err: agents[text][0].failure})
	}
	return err
}

// withoutScratch puts the user's own paths into what a worker says, so that the workers of a host all say the same.
func (a *Agent) withoutScratch(text string) string {
	for i, dir := range a.Runs.Scratch {
		text = strings.ReplaceAll(text, dir, a.Runs.Paths[i])
	}
	return text
}
