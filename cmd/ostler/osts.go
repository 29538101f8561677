package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("", func() *cobra.Command {
		return &cobra.Command{Use: "osts", Short: "Show OSTs' health, and keep Lustre off the slow and the full ones"}
	})
	for _, build := range []func() *cobra.Command{
		newOSTsListCommand, newOSTsEnableCommand, newOSTsDisableCommand,
		newOSTsAvoidCommand, newOSTsUnavoidCommand, newOSTsDrainCommand, newOSTsUndrainCommand,
	} {
		register("osts", build)
	}
}

func newOSTsEnableCommand() *cobra.Command {
	return markingCommand(true, &cobra.Command{
		Use:   "enable FILESYSTEM",
		Short: "Let ostler mark slow, doubled-up and overfull OSTs as degraded",
		Long: `Let the servers' agents set Lustre's degraded flag on OSTs that are slow, doubled up after a
failover, or far fuller than their peers. The MDS then gives those no new files, for any job.
'ostler osts list' shows beforehand what would be marked.

Only agents that run with --apply set the flag. This turns on no changes to routes.`,
	})
}

func newOSTsDisableCommand() *cobra.Command {
	return markingCommand(false, &cobra.Command{
		Use:   "disable FILESYSTEM",
		Short: "Lift ostler's own marks, and set no more",
		Long:  `Lift ostler's own marks, and set no more. OSTs that were avoided or drained by hand stay so.`,
	})
}

func markingCommand(enabled bool, command *cobra.Command) *cobra.Command {
	var client transport.Client
	request := &pb.SetMarkingRequest{Enabled: enabled}
	client.AddFlags(command.Flags())
	command.Flags().StringVar(&request.Reason, "reason", "", "why, for the record of changes")
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		request.Filesystem = args[0]
		return call(command.Context(), client, pb.NewOstServiceClient, func(ctx context.Context, service pb.OstServiceClient) error {
			if _, err := service.SetMarking(ctx, request); err != nil {
				return err
			}
			out := command.OutOrStdout()
			if !enabled {
				fmt.Fprintf(out, "Marks are disabled on %s, and any that ostler has set are being lifted.\n", request.Filesystem)
				return nil
			}
			fmt.Fprintf(out, "Marks are enabled on %s.\n", request.Filesystem)
			list, err := service.ListOsts(ctx, &pb.ListOstsRequest{Filesystem: request.Filesystem})
			for _, o := range list.GetOsts() {
				if o.Pending != nil {
					fmt.Fprintf(out, "%s: %s (%s)\n", o.GetName(), o.GetAvoided(), o.GetPending())
				}
			}
			return err
		})
	}
	return command
}

const orderExitStatus = `

Exit status: 0 once the servers have read the flags back, or with --wait 0 once the order is
stored; else 1. An order that was stored holds even then.`

func newOSTsAvoidCommand() *cobra.Command {
	return orderCommand(setAvoided, true, &cobra.Command{
		Use:   "avoid OST...",
		Short: "Mark OSTs as degraded until further notice",
		Long: `Mark OSTs as degraded until 'ostler osts unavoid'. The MDS then uses them only if it must, or
if a program names them. The mark does not expire, is set again after a remount or a failover,
and needs no 'ostler osts enable'.` + orderExitStatus,
		Example: `  ostler osts avoid scratch-OST000a --reason "its array is rebuilding"`,
	})
}

func newOSTsUnavoidCommand() *cobra.Command {
	return orderCommand(setAvoided, false, &cobra.Command{
		Use: "unavoid OST...", Short: "Lift the marks of 'osts avoid'",
		Long: `Lift the marks of 'ostler osts avoid'. A flag that somebody else has set stays.` + orderExitStatus,
	})
}

func newOSTsDrainCommand() *cobra.Command {
	return orderCommand(setDrained, true, &cobra.Command{
		Use:   "drain OST...",
		Short: "Close OSTs to new files, for maintenance",
		Long: `Close OSTs to new files, by Lustre's no_create flag, until 'ostler osts undrain'. Their files
stay where they are, and can still be read and written. The drain outlasts restarts of the
controller and the agents, a remount and a failover.

It is refused if a pool or a file system would be left with no open OST.` + orderExitStatus,
		Example: `  ostler osts drain scratch-OST000a scratch-OST000b --reason "replacing their enclosure"`,
	})
}

func newOSTsUndrainCommand() *cobra.Command {
	return orderCommand(setDrained, false, &cobra.Command{
		Use: "undrain OST...", Short: "Open drained OSTs to new files again",
		Long: `Open drained OSTs to new files again. A flag that somebody else has set stays.` + orderExitStatus,
	})
}

// setOrder gives an order for some OSTs or takes it back, and returns their full names.
type setOrder func(ctx context.Context, service pb.OstServiceClient, osts []string, given bool, reason string) ([]string, error)

func setAvoided(ctx context.Context, service pb.OstServiceClient, osts []string, given bool, reason string) ([]string, error) {
	response, err := service.SetAvoided(ctx, &pb.SetAvoidedRequest{Osts: osts, Avoided: given, Reason: reason})
	return response.GetOsts(), err
}

func setDrained(ctx context.Context, service pb.OstServiceClient, osts []string, given bool, reason string) ([]string, error) {
	response, err := service.SetDrained(ctx, &pb.SetDrainedRequest{Osts: osts, Drained: given, Reason: reason})
	return response.GetOsts(), err
}

func orderCommand(set setOrder, given bool, command *cobra.Command) *cobra.Command {
	var client transport.Client
	client.AddFlags(command.Flags())
	reason := command.Flags().String("reason", "", "why, for the list and the record of changes")
	wait := command.Flags().Duration("wait", 30*time.Second, "how long to wait until the servers have read the flags back")
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		names := strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' })
		err := call(command.Context(), client, pb.NewOstServiceClient, func(ctx context.Context, service pb.OstServiceClient) (err error) {
			names, err = set(ctx, service, names, given, *reason)
			return err
		})
		if err != nil {
			return err
		}
		var osts []*pb.OstStatus
		settled, err := pollFor(command.Context(), *wait, func() (bool, error) {
			list, err := listOSTs(command.Context(), client, "")
			osts = slices.DeleteFunc(list.GetOsts(), func(o *pb.OstStatus) bool { return !slices.Contains(names, o.GetName()) })
			return !slices.ContainsFunc(osts, func(o *pb.OstStatus) bool { return o.Pending != nil }), err
		})
		if err == nil {
			err = printOSTs(command.OutOrStdout(), osts)
		}
		if err == nil && *wait > 0 && !settled {
			return fmt.Errorf("the order is stored and advice heeds it, but after %s Lustre has not been told", *wait)
		}
		return err
	}
	return command
}
