package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newPageCommand) }

func newPageCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "page",
		Short: "Print a link to the web page that also shows jobs",
		Long: `The controller's page shows the machine's health to anyone who reaches it. This prints a link,
for administrators only, with which it shows jobs too. The link works on every replica until it
expires, and changes nothing.`,
		Example: `  ostler page
  ostler page --for 8h --url https://ostler.example.org/`,
		Args: cobra.NoArgs,
	}
	lifetime := command.Flags().Duration("for", time.Hour, "how long the link works, up to 12h")
	address := command.Flags().String("url", "", "the page's `address` behind a proxy or a tunnel (default: the leader's --http)")
	client.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		given, err := url.Parse(*address)
		if *address != "" && (err != nil || given.Scheme != "http" && given.Scheme != "https" || given.Host == "" || given.Fragment != "") {
			return cli.Usagef("--url %q is no address of a page; write it as http://HOST:PORT/", *address)
		}
		return call(command.Context(), client, pb.NewPageServiceClient, func(ctx context.Context, service pb.PageServiceClient) error {
			made, err := service.CreatePageToken(ctx, &pb.CreatePageTokenRequest{Lifetime: durationpb.New(*lifetime)})
			if err != nil {
				return err
			}
			page := cmp.Or(*address, made.GetUrl())
			if page == "" {
				return errors.New("the leader runs without --http; give --url with the address of a replica that serves the page")
			}
			fmt.Fprintf(command.ErrOrStderr(), "Until %s, whoever has this link can see every job:\n", made.GetExpires().AsTime().Local().Format(time.DateTime))
			// Browsers do not send what follows the #, so the token stays out of proxies' logs.
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s#token=%s\n", page, made.GetToken())
			return err
		})
	}
	return command
}
