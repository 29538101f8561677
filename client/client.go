// Package client lets a launcher written in Go ask ostler for advice, follow it, and create files by it.
//
// While no controller is available, as during a restart, calls keep trying until their context ends;
// so give them a deadline. Errors from the controller carry gRPC status codes.
// A launcher should start its job whatever the error: without advice, Lustre chooses the layouts.
package client

import (
	"context"
	"iter"

	"google.golang.org/grpc"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

// Config says how to reach the controllers.
type Config struct {
	// Controllers holds the host:port addresses of replicas, any of which will do.
	Controllers []string
	// Insecure turns TLS off.
	Insecure bool
	// CAFile is the PEM file of the site's authority.
	CAFile string
	// CertFile and KeyFile are the caller's certificate. Without one the caller is known by MUNGE.
	CertFile, KeyFile string
	// MungeSocket is where munged listens, if not at its default.
	MungeSocket string
}

// Client talks to a controller. It is safe for concurrent use.
type Client struct {
	conn       *grpc.ClientConn
	controller *remote.Controller
}

// New returns a client that connects at its first call.
func New(config Config) (*Client, error) {
	conn, err := transport.Client{
		Controllers: config.Controllers, Insecure: config.Insecure, MungeSocket: config.MungeSocket,
		TLS: transport.Files{CA: config.CAFile, Cert: config.CertFile, Key: config.KeyFile},
	}.Dial()
	if err != nil {
		return nil, err
	}
	return &Client{conn, remote.New(conn)}, nil
}

// Close ends the client's calls. It releases no job.
func (c *Client) Close() error { return c.conn.Close() }

// Advice is one whole version of a job's advice. Its bandwidths are modelled.
type Advice struct {
	Summary  *ostlerv1.AdviceSummary
	Files    []*ostlerv1.FileLayout
	Steering []*ostlerv1.Steering
}

// Advise plans a job, and books it if the request has an id. Asking twice books it once.
func (c *Client) Advise(ctx context.Context, request *ostlerv1.AdviseRequest) (*Advice, error) {
	advice, err := c.controller.Advise(ctx, request)
	return public(advice), err
}

// Watch yields a job's current advice, unless its version is afterVersion or older, and then each newer
// one. It resumes when the controller comes back from a restart, and keeps the job from expiring.
// The sequence ends when the job does, or with an error: the controller's, or that of ctx.
func (c *Client) Watch(ctx context.Context, jobID string, afterVersion uint64) iter.Seq2[*Advice, error] {
	return func(yield func(*Advice, error) bool) {
		for advice, err := range c.controller.Watch(ctx, jobID, afterVersion) {
			if !yield(public(advice), err) {
				return
			}
		}
	}
}

// Release ends a job. Releasing an unknown job is no error.
func (c *Client) Release(ctx context.Context, jobID string) error {
	return c.controller.Release(ctx, jobID, false)
}

func public(advice *job.Advice) *Advice {
	if advice == nil {
		return nil
	}
	result := &Advice{Summary: wire.Summary(advice)}
	for part := range wire.Parts(advice) {
		result.Files, result.Steering = append(result.Files, part.Files...), append(result.Steering, part.Steering...)
	}
	return result
}
