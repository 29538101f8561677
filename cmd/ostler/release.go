package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newReleaseCommand) }

func newReleaseCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "release JOB-ID...",
		Short: "End jobs, and free what was set aside for them",
		Long:  "End jobs and their steps, and free what was set aside for them. No file is touched, and a job that has already ended is no error.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, ids []string) error {
			return call(command.Context(), client, pb.NewJobServiceClient, func(ctx context.Context, service pb.JobServiceClient) error {
				for _, id := range ids {
					response, err := service.Release(ctx, &pb.ReleaseRequest{JobId: id, WithSteps: true})
					if err != nil {
						return err
					}
					if response.GetReleased() == 0 {
						fmt.Fprintf(command.ErrOrStderr(), "you have no running job %q\n", id)
					} else {
						fmt.Fprintf(command.OutOrStdout(), "released %s\n", id)
					}
				}
				return nil
			})
		},
	}
	client.AddFlags(command.Flags())
	return command
}
