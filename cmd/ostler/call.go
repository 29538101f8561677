package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/transport"
)

// callTimeout keeps a command from waiting for ever on a controller that hangs.
const callTimeout = 2 * time.Minute

// call makes calls to one of a controller's services, and puts its refusal in plain words.
func call[Service any](ctx context.Context, client transport.Client, open func(grpc.ClientConnInterface) Service,
	calls func(context.Context, Service) error) error {
	if len(client.Controllers) == 0 {
		return cli.Usagef("no controller is named; give --controller HOST:PORT or set OSTLER_CONTROLLER")
	}
	conn, err := client.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = calls(ctx, open(conn))
	if refusal, ok := status.FromError(err); ok && err != nil {
		return fmt.Errorf("controller %s: %s", strings.Join(client.Controllers, ","), refusal.Message())
	}
	return err
}
