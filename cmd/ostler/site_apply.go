package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("site", newSiteApplyCommand) }

func newSiteApplyCommand() *cobra.Command {
	var client transport.Client
	var dryRun, yes bool
	command := &cobra.Command{
		Use:   "apply SITE",
		Short: "Give a running controller a changed site",
		Long: `Show how SITE differs from the controller's site, and then replace that one.

A site with any fault is refused whole. Agents stay connected and jobs stay booked.
On a terminal the command asks before it applies anything.`,
		Example: "  ostler site apply --controller ctl1 --dry-run site.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			// The controller checks it too, but only here do the files have their paths.
			if _, err := sitefile.Load(args[0]); err != nil {
				return err
			}
			files, err := sitefile.ReadBundle(args[0])
			if err != nil {
				return err
			}
			preview, err := sendSite(command.Context(), client, files, &pb.ApplySiteRequest{DryRun: true})
			if err != nil {
				return err
			}
			for _, change := range preview.GetChanges() {
				fmt.Fprintln(command.OutOrStdout(), change)
			}
			if len(preview.GetChanges()) == 0 {
				command.PrintErrln("The controller's site does not differ.")
			}
			if dryRun {
				return nil
			}
			if len(preview.GetChanges()) > 0 && !yes {
				if err := confirmSite(command); err != nil {
					return err
				}
			}
			done, err := sendSite(command.Context(), client, files, &pb.ApplySiteRequest{ExpectedDigest: preview.GetPreviousDigest()})
			if done.GetApplied() {
				command.PrintErrln("Applied.")
			}
			return err
		},
	}
	client.AddFlags(command.Flags())
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show the differences")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask, even on a terminal")
	return command
}

func confirmSite(command *cobra.Command) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	command.PrintErr("Apply these changes? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-command.Context().Done():
	}
	return errors.New("nothing was applied")
}

func sendSite(ctx context.Context, client transport.Client, files sitefile.Bundle, first *pb.ApplySiteRequest) (response *pb.ApplySiteResponse, err error) {
	requests := []*pb.ApplySiteRequest{first}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		requests = append(requests, &pb.ApplySiteRequest{Site: &pb.FileChunk{Name: name}}) // even an empty file exists
		for chunk := range slices.Chunk(files[name], 512<<10) {
			requests = append(requests, &pb.ApplySiteRequest{Site: &pb.FileChunk{Name: name, Data: chunk}})
		}
	}
	err = call(ctx, client, pb.NewAdminServiceClient, func(ctx context.Context, admin pb.AdminServiceClient) error {
		stream, err := admin.ApplySite(ctx)
		if err != nil {
			return err
		}
		for _, request := range requests {
			if stream.Send(request) != nil {
				break // CloseAndRecv has the reason
			}
		}
		response, err = stream.CloseAndRecv()
		return err
	})
	return response, err
}
