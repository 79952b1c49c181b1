package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Master runs a job on workers that its user starts.
type Master struct {
	Bookkeeping
	// Job is filled by the flags, except for its Planner, Workers, Inputs and Output.
	Job       master.Config
	Shuffle   Shuffle
	TokenFile string
	// These go into the result's settings.
	Rules         bool
	PricePerHour  float64
	RequestPrices resultfile.RequestPrices
}

// AddFlags adds the flags that all masters have.
func (m *Master) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&m.Job.Listen, "listen", "",
		"listen for workers at `HOST:PORT` (default: a free port of every interface)")
	TimeoutFlags(flags, &m.Job.JoinTimeout, &m.Job.WorkerTimeout)
	tokenFlag(flags, &m.TokenFile)
	ForceFlag(flags, &m.Job.Force)
	m.Bookkeeping.AddFlags(flags)
	m.Shuffle.AddFlags(flags)
}

func tokenFlag(flags *pflag.FlagSet, file *string) {
	flags.Var(flagvalue.Path(file).Local(), "token-file",
		"read the shared secret from `FILE` (default: $"+auth.Env+", else dsort/token in the config directory)")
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
	stdout := m.Results.Stdout(cmd)
	config.Token = token
	config.TokenFile = source
	config.ResultFile = m.Results.Path
	config.Transport = protocol.Transport(m.Shuffle.Transport)
	config.Compress = protocol.Compression(m.Shuffle.Compress)
	config.Networks = m.Shuffle.Networks
	config.Listening = func(address netip.AddrPort) error {
		_, err := fmt.Fprintln(stdout, address)
		config.Observer.Note(tokenAdvice(source))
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
	return m.Bookkeeping.Run(cmd, &config, config.Inputs, cmd.ErrOrStderr(), func() (resultfile.Trial, error) {
		trial, err := master.Run(cmd.Context(), config)
		trial.Settings.Rules = m.Rules
		trial.Settings.PricePerHour = m.PricePerHour
		if m.Rules && trial.Settings.InStore {
			trial.Settings.RequestPrices = m.RequestPrices
		}
		return trial, err
	})
}

func tokenAdvice(source string) string {
	if source == auth.Env {
		return "the token is in " + auth.Env + "; set the same on every worker's host"
	}
	return fmt.Sprintf("the token is in %s; copy that file to ~/.config/dsort/token on every worker's host, "+
		"or name the copy with --token-file", source)
}
