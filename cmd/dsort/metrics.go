package main

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/progress"
	"github.com/dsort/dsort/internal/progress/metrics"
)

// withMetrics adds --metrics to a command that runs jobs.
func withMetrics(cmd *cobra.Command) *cobra.Command {
	address := cmd.Flags().String("metrics", "", "serve Prometheus metrics at `HOST:PORT`/metrics while it runs")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *address == "" {
			return run(cmd, args)
		}
		if err := cli.CheckAddress("--metrics", *address); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w; choose another --metrics", err)
		}
		display := metrics.New(progress.On(cmd.Context(), cmd.ErrOrStderr()))
		server := display.Server()
		go func() { _ = server.Serve(listener) }() // it ends by being closed
		cmd.PrintErrf("metrics: http://%s/metrics\n", listener.Addr())
		cmd.SetContext(progress.WithDisplay(cmd.Context(), func(io.Writer) progress.Display { return display }))
		return errors.Join(run(cmd, args), server.Close())
	}
	return cmd
}
