package master

import (
	"fmt"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
)

// OverlapError refuses a job of which one process would replace a file that one reads.
type OverlapError struct{ written, read use }

func (e *OverlapError) Error() string {
	return fmt.Sprintf("%s would replace %s, which %s reads as %s; write it somewhere else",
		e.written.process, e.written.path, e.read.process, e.read.path)
}

// Writes reports whether path is the one that would replace the input, and so must be left unwritten.
func (e *OverlapError) Writes(path string) bool { return e.written.path == path }

// use is a process's use of a file or a directory.
type use struct{ process, path string }

// party is one process of the job, with all that it reads and writes.
type party struct {
	output.Footprint
	name   string
	inputs []input.File
	old    []output.Stamp
}

// findOverlaps compares what the master and some workers write or remove with what they read. Writing
// a new file into another's input directory loses nothing, so that only draws a warning.
func (m *master) findOverlaps(sessions []*session) (warnings []string, err error) {
	parties := []party{{Footprint: m.footprint, name: "the master"}}
	if m.shared != nil {
		parties[0].inputs = m.shared.Files
		parties[0].old = m.shared.old
	}
	for _, s := range sessions {
		p := party{Footprint: s.ready.Footprint, name: "worker " + s.label(), inputs: s.ready.Files}
		if !m.roster.HasBegun() { // a worker that comes later finds the job's own files
			p.old = s.ready.Existing
		}
		parties = append(parties, p)
	}
	writes := map[output.Key]use{}
	naming := m.Planner.Kind().Naming
	for _, p := range parties {
		for _, place := range p.Writes {
			writes[place.Key] = use{p.name, place.Path}
		}
		for _, stamp := range p.old {
			writes[stamp.Key()] = use{p.name, naming.NameOf(stamp)}
		}
	}
	for _, p := range parties {
		for _, file := range p.inputs {
			if written, found := writes[output.KeyOf(file)]; found {
				return nil, &OverlapError{written, use{p.name, file.Path}}
			}
		}
		for _, place := range p.Reads {
			switch written, found := writes[place.Key]; {
			case !found:
			case !place.Key.IsDir():
				return nil, &OverlapError{written, use{p.name, place.Path}}
			default:
				warnings = append(warnings, fmt.Sprintf("warning: %s writes %s inside input %s of %s, "+
					"which would take that for data if it were started again",
					written.process, written.path, place.Path, p.name))
			}
		}
	}
	return warnings, nil
}
