package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newAdviseCommand) }

type adviseOptions struct {
	source  stateSource
	job     adviseFlags
	jobID   string
	timeout time.Duration
}

func newAdviseCommand() *cobra.Command {
	var options adviseOptions
	command := &cobra.Command{
		Use:   "advise",
		Short: "Choose the OSTs, writers and routers for a job",
		Long: `Choose the OSTs, writers and routers for a job, and compare the plan with Lustre's default.

The job comes from a job file, a Darshan log or flags; a flag outranks the other two. With --site the
plan is made here, and with --controller from the live state. Every bandwidth is modelled.`,
		Example: `  ostler advise --site examples/small/site.yaml --job examples/small/job.yaml --explain
  ostler advise --controller ostler:7400 --filesystem scratch --nodes 'nid[000-007]' --bytes-per-rank 2GiB -o json`,
		Args: cobra.NoArgs,
	}
	options.source.addFlags(command)
	options.job.addTo(command)
	options.job.addDarshan(command)
	command.Flags().StringVar(&options.jobID, "job-id", "", "book the plan with the controller under this `id` (default: book nothing)")
	command.Flags().DurationVar(&options.timeout, "timeout", 2*time.Minute, "how long to wait for the controller")
	format := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, _ []string) error {
		spec, origin, err := options.job.load()
		if err != nil {
			return err
		}
		advice, err := options.advise(command.Context(), spec, origin)
		if err != nil {
			return err
		}
		for _, warning := range advice.Warnings {
			command.PrintErrln("warning:", warning)
		}
		if *format == "json" {
			return advice.WriteJSON(command.OutOrStdout())
		}
		return printAdviceTable(command.OutOrStdout(), advice)
	}
	return command
}

func (o *adviseOptions) advise(ctx context.Context, spec job.Spec, origin *job.Source) (*job.Advice, error) {
	if o.source.live() && o.source.state == "" {
		return o.ask(ctx, spec, origin)
	}
	if o.jobID != "" && o.source.site != "" {
		return nil, cli.Usagef("--job-id books a job with a controller, and --site works offline; drop one of them")
	}
	// The process is short-lived, and collecting a small heap over and over would take a third of its time.
	defer runtime.KeepAlive(make([]byte, 24<<20))
	state, err := o.source.load(ctx)
	if err != nil {
		return nil, err
	}
	advice, err := place.Plan(ctx, state, spec, place.Options{})
	return advice, origin.Locate(err)
}

func (o *adviseOptions) ask(ctx context.Context, spec job.Spec, origin *job.Source) (*job.Advice, error) {
	conn, err := o.source.client.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	controller := remote.New(conn)
	controller.Once = true
	advice, err := controller.Advise(ctx, &pb.AdviseRequest{JobId: o.jobID, Spec: wire.SpecToProto(spec)})
	if err == nil {
		return advice, nil
	}
	refusal := errors.New(remote.Reason(err))
	if located := origin.Locate(refusal); located.Error() != refusal.Error() {
		return nil, located
	}
	return nil, fmt.Errorf("controller %s: %w", strings.Join(o.source.client.Controllers, ","), refusal)
}
