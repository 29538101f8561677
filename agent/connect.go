package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// welcomeTimeout allows for a controller that is shaking hands with a whole machine at once.
	welcomeTimeout = time.Minute
	// longestRedial bounds what a controller can ask for.
	longestRedial = 5 * time.Minute
	// A fixed window spares the controller the ping by which gRPC would size it. See the server's options for the gain.
	windowSize = 256 << 10
)

// directive is the part of the controller's word that the sampling goroutine acts on.
type directive struct {
	// stream is the one that it came by, or nil to say that the stream has ended.
	stream  pb.AgentService_ConnectClient
	welcome *pb.Welcome
	duties  *pb.Duties
}

// stayConnected opens one stream after another until ctx ends.
func (a *agent) stayConnected(ctx context.Context) {
	pause := rand.N(a.config.Interval / 10)
	failures, complaint := 0, ""
	for sleep(ctx, pause) {
		began := time.Now()
		welcomed, err := a.converse(ctx)
		if ctx.Err() != nil {
			return
		}
		if welcomed {
			a.direct(ctx, directive{})
			a.metrics.setConnected(false)
			complaint = ""
		}
		failures++
		// A stream that is dropped as soon as it is welcomed counts as a failure, or it would be retried at full speed.
		if welcomed && time.Since(began) > a.config.Interval {
			failures = 0
		}
		if err.Error() != complaint {
			complaint = err.Error()
			a.config.Log.Warn("not registered with a controller; the agent keeps trying", "error", status.Convert(err).Message())
		}
		pause = redialPause(a.pace(), a.redialOver, failures)
	}
}

func redialSpan(welcome *pb.Welcome) time.Duration {
	return min(time.Duration(welcome.GetRedialSeconds())*time.Second, longestRedial)
}

// redialPause is random from the first retry on, which gRPC's own is not: a controller that restarts must
// not meet every node at once. Routers, with their quick pace, are the first to be back.
func redialPause(pace, asked time.Duration, failures int) time.Duration {
	return rand.N(max(pace*time.Duration(min(1+failures, 3)), asked))
}

func sleep(ctx context.Context, pause time.Duration) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// converse registers on a new stream and passes on what the controller says, until the stream fails.
func (a *agent) converse(ctx context.Context) (welcomed bool, err error) {
	// A new connection picks a replica afresh.
	conn, err := a.config.Client.Dial(grpc.WithStaticStreamWindowSize(windowSize), grpc.WithStaticConnWindowSize(windowSize))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	impatience := time.AfterFunc(welcomeTimeout, func() { cancel(errors.New("the controller did not answer the registration")) })
	defer impatience.Stop()

	stream, err := pb.NewAgentServiceClient(conn).Connect(ctx)
	if err != nil {
		return false, err
	}
	registration := a.config.registration(a.known.Load().inventory)
	// If this fails, Recv gives the reason.
	_ = stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: registration}})
	for {
		response, err := stream.Recv()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return welcomed, err
		}
		if welcome := response.GetWelcome(); welcome != nil {
			impatience.Stop()
			welcomed, a.redialOver = true, redialSpan(welcome)
			a.metrics.setConnected(true)
			a.config.Log.Info("registered", "site", welcome.GetSite(), "name", a.config.Name, "role", welcome.GetRole(), "coordinates", welcome.GetCoordinates())
			for _, warning := range welcome.GetWarnings() {
				a.config.Log.Warn("this node disagrees with the site", "problem", warning)
			}
		}
		// Routes and pings do not wait for a sample to end: a failover hangs on them.
		a.applier.Receive(response)
		if response.GetWelcome() != nil || response.GetDuties() != nil {
			a.direct(ctx, directive{stream, response.GetWelcome(), response.GetDuties()})
		}
	}
}

func (a *agent) direct(ctx context.Context, d directive) {
	select {
	case a.directives <- d:
	case <-ctx.Done():
	}
}
