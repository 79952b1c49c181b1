package sortjob

import (
	"context"

	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Alone has become local.Sort, which has the same fields.
type Alone struct {
	Options
	Inputs []string
	Output string
	Job    master.Config
	Worker worker.Config
}

// RunAlone is set by the command that still uses Alone.
var RunAlone func(context.Context, Alone) (resultfile.Trial, error)

// Run is that of local.Sort.
func (a Alone) Run(ctx context.Context) (resultfile.Trial, error) { return RunAlone(ctx, a) }
