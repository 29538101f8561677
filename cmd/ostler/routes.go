package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("", func() *cobra.Command {
		return &cobra.Command{Use: "routes", Short: "Audit, plan and apply LNet route tables"}
	})
}

// callRoutes makes one call to a controller's RouteService.
func callRoutes[Request, Response any](ctx context.Context, client transport.Client,
	method func(pb.RouteServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error), request *Request,
) (response *Response, err error) {
	err = call(ctx, client, pb.NewRouteServiceClient, func(ctx context.Context, service pb.RouteServiceClient) error {
		response, err = method(service, ctx, request)
		return err
	})
	return response, err
}

// routeChange holds the flags of a command that changes something and is recorded.
type routeChange struct {
	client transport.Client
	reason string
}

func (c *routeChange) addFlags(command *cobra.Command) {
	c.client.AddFlags(command.Flags())
	command.Flags().StringVar(&c.reason, "reason", "", "`text` for the record of changes")
}

func policyFlag(command *cobra.Command, policy *string) {
	var names []string
	for _, p := range route.Policies {
		names = append(names, string(p))
	}
	command.Flags().StringVar(policy, "policy", "", "`policy`: "+strings.Join(names, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

func printNote(command *cobra.Command, note string) {
	if note != "" {
		command.PrintErrf("Note: %s.\n", note)
	}
}
