// Package remote makes a launcher's calls to the controller, and repeats them across its restarts.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Controller is the job service. Its errors carry gRPC's status codes.
type Controller struct {
	jobs pb.JobServiceClient
	// Once gives up at the first failure. Otherwise a call is repeated, for as long as
	// its context lasts, while the controller is unavailable.
	Once bool
}

// New uses a connection, which the caller closes.
func New(conn grpc.ClientConnInterface) *Controller {
	return &Controller{jobs: pb.NewJobServiceClient(conn)}
}

// Advise plans and books a job.
func (c *Controller) Advise(ctx context.Context, request *pb.AdviseRequest) (advice *job.Advice, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.jobs.Advise(ctx, request)
		if err == nil {
			advice, err = receive(stream.Recv)
		}
		return whole(err)
	})
	return advice, err
}

// Current is a job's advice, and what it asked.
type Current struct {
	Advice *job.Advice
	Spec   *pb.JobSpec
	Notes  map[string]string
}

// Current returns a job's newest advice: for one node's files, or for all if node is empty.
func (c *Controller) Current(ctx context.Context, jobID, node string) (current Current, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.jobs.GetAdvice(ctx, &pb.GetAdviceRequest{JobId: jobID, Node: node})
		if err != nil {
			return err
		}
		current.Advice, err = receive(func() (*pb.GetAdviceResponse, error) {
			response, err := stream.Recv()
			if response.GetPart().GetSummary() != nil {
				current.Spec, current.Notes = response.Spec, response.Notes
			}
			return response, err
		})
		return whole(err)
	})
	return current, err
}

// Watch yields each advice newer than a version, until the job ends. An error is the last thing yielded.
func (c *Controller) Watch(ctx context.Context, jobID string, after uint64) iter.Seq2[*job.Advice, error] {
	return func(yield func(*job.Advice, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		after, seen, pauses := after, false, newPauses()
		_, err := backoff.Retry(ctx, func() (any, error) {
			stream, err := c.jobs.Watch(ctx, &pb.WatchRequest{JobId: jobID, AfterVersion: after})
			for err == nil {
				var advice *job.Advice
				advice, err = receive(stream.Recv)
				if err == nil && advice.Version > after {
					after, seen = advice.Version, true
					pauses.Reset()
					if !yield(advice, nil) {
						return nil, nil
					}
				}
			}
			switch code := status.Code(err); {
			case errors.Is(err, io.EOF), code == codes.NotFound && seen:
				return nil, nil
			case code == codes.Unavailable, code == codes.ResourceExhausted:
				return nil, err
			}
			return nil, backoff.Permanent(err)
		}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
		if err != nil {
			yield(nil, cmp.Or(ctx.Err(), err))
		}
	}
}

// reportSize is where a report is cut, well inside gRPC's limit on a message.
const reportSize = 512 << 10

// Report tells the controller which layouts the files of an advice got.
func (c *Controller) Report(ctx context.Context, advice *job.Advice, reporter string, report *tally.Report) error {
	request := &pb.ReportLayoutsRequest{JobId: advice.JobID, Version: advice.Version, Reporter: reporter, AsPlanned: uint32(report.AsPlanned)}
	request.Written = wire.WrittenToProto(report.Written)
	for _, ost := range report.RefusedOSTs {
		request.RefusedOsts = append(request.RefusedOsts, uint32(ost))
	}
	for rest, part := report.Deviations, 2; ; part++ {
		for size := 0; size < reportSize && len(rest) > 0; rest = rest[1:] {
			file := wire.FileToProto(rest[0])
			request.Deviations, size = append(request.Deviations, file), size+proto.Size(file)+4
		}
		err := c.retry(ctx, func(ctx context.Context) error {
			_, err := c.jobs.ReportLayouts(ctx, request)
			return err
		})
		if err != nil || len(rest) == 0 {
			return err
		}
		request = &pb.ReportLayoutsRequest{JobId: advice.JobID, Version: advice.Version, Reporter: fmt.Sprintf("%s/%d", reporter, part)}
	}
}

// Release ends a job, and with withSteps those whose ids are its own, a colon and more.
func (c *Controller) Release(ctx context.Context, jobID string, withSteps bool) error {
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.jobs.Release(ctx, &pb.ReleaseRequest{JobId: jobID, WithSteps: withSteps})
		return err
	})
}

// Running reports whether a job is booked.
func (c *Controller) Running(ctx context.Context, jobID string) (bool, error) {
	response, err := c.jobs.GetJob(ctx, &pb.GetJobRequest{JobId: jobID})
	if status.Code(err) == codes.NotFound {
		return false, nil
	}
	return response.GetJob().GetState() == pb.JobState_JOB_STATE_RUNNING, err
}

// Reason returns an error's words without gRPC's framing.
func Reason(err error) string {
	switch s, isStatus := status.FromError(err); {
	case !isStatus:
		return err.Error()
	case s.Code() == codes.DeadlineExceeded:
		return "the controller did not answer in time"
	case s.Code() == codes.Unavailable:
		return "the controller is unavailable: " + s.Message()
	default:
		return s.Message()
	}
}

// receive reads the parts of one advice.
func receive[Response interface{ GetPart() *pb.AdvicePart }](next func() (Response, error)) (*job.Advice, error) {
	var assembler wire.Assembler
	for {
		response, err := next()
		if err != nil {
			return nil, err
		}
		if advice, done := assembler.Add(response.GetPart()); done {
			return advice, nil
		}
	}
}

func whole(err error) error {
	if errors.Is(err, io.EOF) {
		return status.Error(codes.Internal, "the controller's answer ended before its last part")
	}
	return err
}

// newPauses spreads the calls of launchers that have all lost the same controller.
func newPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second, RandomizationFactor: 0.5}
}

// retry returns the last call's own error, since why the controller was unavailable says more than that time ran out.
// gRPC's retries would not do: they stop after five attempts, and once a stream has begun.
func (c *Controller) retry(ctx context.Context, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithCancel(ctx) // ends streams that were not read to their end
	defer cancel()
	_, _ = backoff.Retry(ctx, func() (any, error) {
		err = call(ctx)
		if c.Once || status.Code(err) != codes.Unavailable {
			return nil, nil
		}
		return nil, err
	}, backoff.WithBackOff(newPauses()), backoff.WithMaxElapsedTime(0))
	return err
}
