// Package collect measures a node from its files and tools, one collector a file.
//
// What a collector cannot measure it leaves out of the report: unknown is never zero.
package collect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Node is what collectors read.
type Node struct {
	// Root is the node's root folder.
	Root   fs.FS
	Runner lustre.Runner
	// Ports names the node's devices on the fabric. Empty means all of the fastest kind that it has.
	Ports []string
	// Owner says who has set a flag of an OST, supposing that it is set. If it is nil, somebody else has.
	Owner func(ost, parameter string) pb.OstFlag
}

// A collector measures one thing. Calls to one collector never overlap.
type collector interface {
	// collect adds what it can to the report, even if it then returns an error.
	collect(ctx context.Context, node *Node, report *pb.Report) error
}

// remark is returned by a collector that worked, and has something to add.
type remark string

func (r remark) Error() string { return string(r) }

// absent says why the node has nothing for a collector to read.
type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

// orAbsent puts a plain reason in the place of a missing file's error.
func orAbsent(err error, reason absent) error {
	if errors.Is(err, fs.ErrNotExist) {
		return reason
	}
	return err
}

// unexpected makes any error a failure, but for lack of rights or time: the thing is there, and a part is not.
func unexpected(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(err.Error())
	}
	return err
}

func inFile(name string, err error) error { return fmt.Errorf("/%s: %w", name, err) }

const maxDetail = 300

// classify turns a collector's error into its state.
func classify(err error) (pb.CollectorState, string) {
	if err == nil {
		return pb.CollectorState_COLLECTOR_STATE_OK, ""
	}
	detail := err.Error()
	detail = strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "?")
	if _, ok := errors.AsType[remark](err); ok {
		return pb.CollectorState_COLLECTOR_STATE_OK, detail
	}
	switch {
	case errors.Is(err, lustre.ErrTimedOut), errors.Is(err, context.DeadlineExceeded):
		return pb.CollectorState_COLLECTOR_STATE_TIMED_OUT, detail
	case errors.Is(err, fs.ErrPermission):
		return pb.CollectorState_COLLECTOR_STATE_FORBIDDEN, detail
	case errors.Is(err, fs.ErrNotExist):
		return pb.CollectorState_COLLECTOR_STATE_ABSENT, detail
	}
	return pb.CollectorState_COLLECTOR_STATE_FAILED, detail
}

// StateName gives a collector's state in words, such as "timed out".
func StateName(state pb.CollectorState) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(state.String(), "COLLECTOR_STATE_"), "_", " "))
}

// counter turns the readings of a rising count into changes.
type counter struct {
	value uint64
	at    time.Time
}

// advance returns the change since the last reading. There is none to give for the first
// reading, nor for one that is lower than the last: that is a reset, not a spike.
func (c *counter) advance(value uint64, at time.Time) (change uint64, seconds float64, known bool) {
	last := *c
	*c = counter{value, at}
	if last.at.IsZero() || value < last.value || !at.After(last.at) {
		return 0, 0, false
	}
	return value - last.value, at.Sub(last.at).Seconds(), true
}

// rate returns the change for each second since the last reading, or nil if that is unknown.
func (c *counter) rate(value uint64, at time.Time) *float64 {
	change, seconds, known := c.advance(value, at)
	if !known {
		return nil
	}
	return new(float64(change) / seconds)
}
