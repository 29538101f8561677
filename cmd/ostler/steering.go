package main

import (
	"context"
	"fmt"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newSteeringCommand) }

func newSteeringCommand() *cobra.Command {
	command := &cobra.Command{Use: "steering", Short: "Say whose jobs may borrow idle routers"}
	command.AddCommand(
		newGrantCommand("grant", "Let a user's jobs be steered", true),
		newGrantCommand("revoke", "Stop steering a user's jobs, from their next advice on", false),
		newGrantsCommand(),
	)
	return command
}

func newGrantCommand(name, short string, granted bool) *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   name + " USER|UID",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			number := args[0]
			if account, err := user.Lookup(args[0]); err == nil {
				number = account.Uid
			}
			uid, err := strconv.ParseUint(number, 10, 32)
			if err != nil {
				return cli.Usagef("%q is not in /etc/passwd; give the user's number, from `id -u`", args[0])
			}
			return call(command.Context(), client, pb.NewJobServiceClient, func(ctx context.Context, service pb.JobServiceClient) error {
				_, err := service.SetSteeringGrant(ctx, &pb.SetSteeringGrantRequest{Uid: uint32(uid), Granted: granted})
				return err
			})
		},
	}
	client.AddFlags(command.Flags())
	return command
}

func newGrantsCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "list",
		Short: "Print the uids whose jobs may be steered",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return call(command.Context(), client, pb.NewJobServiceClient, func(ctx context.Context, service pb.JobServiceClient) error {
				grants, err := service.ListSteeringGrants(ctx, &pb.ListSteeringGrantsRequest{})
				for _, uid := range grants.GetUids() {
					fmt.Fprintln(command.OutOrStdout(), uid)
				}
				return err
			})
		},
	}
	client.AddFlags(command.Flags())
	return command
}
