package leader

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/rollout"
)

// orderQueue lets administrators' changes to one set of settings go one at a time, since each must start from the
// stored outcome of the last. It has room for one, and the call that has filled it has its turn.
type orderQueue chan struct{}

// inTurn runs change once the earlier ones have ended, and tells it who asks and why.
func (q orderQueue) inTurn(ctx context.Context, reason string, change func(rollout.Author) error) error {
	if len(reason) > rollout.MaxReason {
		return status.Errorf(codes.InvalidArgument, "the reason has %d bytes; the limit is %d", len(reason), rollout.MaxReason)
	}
	select {
	case q <- struct{}{}:
		defer func() { <-q }()
		return change(rollout.Author{Who: auth.Caller(ctx).String(), Reason: reason})
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}
