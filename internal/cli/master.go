package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
)

// Master runs a job on workers that its user starts.
type Master struct {
	// Job is filled by the flags, but for its Planner, Workers, Inputs and Output.
	Job       master.Config
	Shuffle   Shuffle
	Results   Results
	State     State
	TokenFile string
	// These go into the result's settings.
	Rules         bool
	PricePerHour  float64
	RequestPrices resultfile.RequestPrices
}

// AddFlags adds the flags that all masters have.
func (m *Master) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&m.Job.Listen, "listen", "",
		"`HOST:PORT` for workers to join at (default: a free port of every interface)")
	PatienceFlags(flags, &m.Job.JoinTimeout, &m.Job.WorkerTimeout)
	tokenFlag(flags, &m.TokenFile)
	ForceFlag(flags, &m.Job.Force)
	m.State.AddFlags(flags)
	m.Shuffle.AddFlags(flags)
	m.Results.AddFlags(flags)
}

func tokenFlag(flags *pflag.FlagSet, file *string) {
	flags.StringVar(file, "token-file", "",
		"`FILE` with the shared secret (default: $"+auth.Env+", else dsort/token in the config directory)")
}

// Run prints the address for workers and then their IPs, and ends with the phase table on stderr.
func (m *Master) Run(cmd *cobra.Command) error {
	config := m.Job
	if config.Workers < 1 || config.Workers > job.MaxWorkers {
		return Usagef("a job takes 1 to %d workers, not %d", job.MaxWorkers, config.Workers)
	}
	if err := errors.Join(CheckAddress("--listen", config.Listen), CheckPaths(config.Inputs...)); err != nil {
		return err
	}
	if err := m.Results.Check(config.Planner.Kind().Naming, config.Inputs...); err != nil {
		return err
	}
	token, source, err := auth.LoadOrCreate(m.TokenFile)
	if err != nil {
		return err
	}
	display, stdout := progress.On(cmd.Context(), cmd.ErrOrStderr()), m.Results.Stdout(cmd)
	config.Token, config.Observer = token, display
	config.Transport, config.Compress, config.Networks = m.Shuffle.Transport, m.Shuffle.Compress, m.Shuffle.Networks
	config.Listening = func(address netip.AddrPort) error {
		_, err := fmt.Fprintln(stdout, address)
		display.Note(tokenAdvice(source))
		return err
	}
	config.Joined = func(ips []netip.Addr) error {
		names := make([]string, len(ips))
		for i, ip := range ips {
			names[i] = ip.String()
		}
		_, err := fmt.Fprintln(stdout, strings.Join(names, ", "))
		return err
	}
	config.TokenFile, config.ResultFile = source, m.Results.Path
	return m.State.Run(cmd, &config, config.Inputs, func() error {
		trial, err := master.Run(cmd.Context(), config)
		display.Close()
		trial.Settings.Rules, trial.Settings.PricePerHour = m.Rules, m.PricePerHour
		if m.Rules && trial.Settings.InStore {
			trial.Settings.RequestPrices = m.RequestPrices
		}
		overlap, overlaps := errors.AsType[*master.OverlapError](err)
		if overlaps && overlap.Writes(m.Results.Path) || config.Journal.IsFenced() {
			return err
		}
		m.Results.addFingerprint(cmd.Context(), &trial, config.Inputs)
		return errors.Join(err, m.Results.Publish(cmd, cmd.ErrOrStderr(), trial),
			analysis.CheckConditions(&trial, config.Cold))
	})
}

func tokenAdvice(source string) string {
	if source == auth.Env {
		return "the token is in " + auth.Env + "; set the same on every worker's host"
	}
	return fmt.Sprintf("the token is in %s; copy that file to ~/.config/dsort/token on every worker's host, "+
		"or name the copy with --token-file", source)
}
