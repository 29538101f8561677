package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// stateSource gives a command a site and its state, from files or from a controller.
type stateSource struct {
	site, state string
	client      transport.Client
}

func (s *stateSource) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&s.site, "site", "", "site `file`, or preset:NAME, to work offline")
	command.Flags().StringVar(&s.state, "state", "", "state `file` for --site (default: idle and healthy)")
	s.client.AddFlags(command.Flags())
}

// live reports whether the state comes from a controller. --site wins, since --controller is often set for good.
func (s *stateSource) live() bool { return s.site == "" && len(s.client.Controllers) > 0 }

func (s *stateSource) load(ctx context.Context) (*site.State, error) {
	switch {
	case s.site != "":
		loaded, err := sitefile.Load(s.site)
		if err != nil {
			return nil, err
		}
		return sitefile.LoadState(loaded, s.state)
	case s.state != "":
		return nil, cli.Usagef("--state needs --site, since a controller has a state of its own")
	case !s.live():
		return nil, cli.Usagef("give --site FILE to work offline, or --controller HOST:PORT")
	}
	files, state, err := fetchSnapshot(ctx, s.client)
	if err != nil {
		return nil, err
	}
	parsed, err := sitefile.Parse(files)
	if err != nil {
		return nil, fmt.Errorf("the controller's site: %w", err)
	}
	return sitefile.ParseState(parsed, "the controller's state", state)
}

func fetchSnapshot(ctx context.Context, client transport.Client) (files sitefile.Bundle, state []byte, err error) {
	files = sitefile.Bundle{}
	err = call(ctx, client, pb.NewAdminServiceClient, func(ctx context.Context, admin pb.AdminServiceClient) error {
		stream, err := admin.GetSnapshot(ctx, &pb.GetSnapshotRequest{})
		if err != nil {
			return err
		}
		for {
			response, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if chunk := response.GetSite(); chunk != nil {
				files[chunk.GetName()] = append(files[chunk.GetName()], chunk.GetData()...)
			}
			state = append(state, response.GetState()...)
		}
	})
	return files, state, err
}
