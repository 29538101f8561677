package lnetctl

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// ErrUnanswered means that a ping went out, or had no way to go, and no answer came.
var ErrUnanswered = errors.New("no answer")

// pingGrace is how long the tool may overrun a ping's timeout. The kernel holds it until the
// message has failed, which takes as long as a connection attempt.
const pingGrace = 500 * time.Millisecond

// Ping returns the NIDs that a peer answers with. An error other than ErrUnanswered says nothing of the peer.
// The timeout is rounded up to whole seconds.
func (t Tool) Ping(ctx context.Context, peer string, timeout time.Duration) ([]string, error) {
	if _, err := ParseNID(peer); err != nil {
		return nil, err
	}
	seconds := max(1, (timeout+time.Second-1)/time.Second)
	limited, cancel := context.WithTimeout(ctx, seconds*time.Second+pingGrace)
	defer cancel()
	output, err := t.run(limited, "ping", "--timeout", strconv.Itoa(int(seconds)), peer)
	if err != nil {
		failure, failed := errors.AsType[*Error](err)
		lost := failed && containsAny(failure.Reason, "Input/output error", "Operation canceled", "timed out",
			"No route to host", "Host is down", "Connection refused", "Connection reset", "connection abort")
		if lost || (errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil) {
			return nil, fmt.Errorf("ping %s: %w", peer, ErrUnanswered)
		}
		return nil, err
	}
	var nids []string
	for key, value := range fields(output.Stdout) {
		if key == "nid" && value != "0@lo" {
			nids = append(nids, value)
		}
	}
	if len(nids) == 0 {
		return nil, fmt.Errorf("lnetctl ping %s printed neither an answer nor an error", peer)
	}
	return nids, nil
}

// PrimaryNID returns the name by which this node knows a peer. It fails for a NID that the node has not met.
func (t Tool) PrimaryNID(ctx context.Context, peer string) (string, error) {
	if _, err := ParseNID(peer); err != nil {
		return "", err
	}
	output, err := t.run(ctx, "peer", "show", "--nid", peer)
	if err != nil {
		return "", err
	}
	for key, value := range fields(output.Stdout) {
		if key == "primary nid" {
			return value, nil
		}
	}
	return "", fmt.Errorf("lnetctl peer show knows no %s", peer)
}
