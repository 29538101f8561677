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

// The tool overruns a ping's timeout: the kernel holds it until the message has failed, which can take minutes.
const (
	pingGrace = 100 * time.Millisecond
	pingLimit = 20 * time.Second
)

// Ping returns the NIDs that a peer answers with. An error other than ErrUnanswered says nothing of the peer.
// The timeout is rounded up to whole seconds.
func (t Tool) Ping(ctx context.Context, peer string, timeout time.Duration) ([]string, error) {
	if _, err := ParseNID(peer); err != nil {
		return nil, err
	}
	seconds := max(1, (timeout+time.Second-1)/time.Second)
	limited, cancel := context.WithTimeout(ctx, seconds*time.Second+pingLimit)
	defer cancel()
	pinging, giveUp := context.WithCancelCause(limited)
	defer giveUp(nil)
	defer time.AfterFunc(seconds*time.Second+pingGrace, func() {
		// A node that is slow to start any process must not blame its peer, so the ping gets time to match.
		began := time.Now()
		_, _ = t.Runner.Run(pinging, "lnetctl", "--version")
		time.AfterFunc(3*time.Since(began), func() { giveUp(ErrUnanswered) })
	}).Stop()
	output, err := t.run(pinging, "ping", "--timeout", strconv.Itoa(int(seconds)), peer)
	if err != nil {
		failure, failed := errors.AsType[*Error](err)
		lost := failed && containsAny(failure.Reason, "Input/output error", "Operation canceled", "timed out",
			"No route to host", "Host is down", "Connection refused", "Connection reset", "connection abort")
		if lost || (errors.Is(err, context.Canceled) && errors.Is(context.Cause(pinging), ErrUnanswered)) {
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
