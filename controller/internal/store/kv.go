// Package store keeps the controller's state in etcd.
//
// Replicas are Candidates in an election. The winner holds a Leadership, which rests on an etcd lease, and writes
// through a Writer. Each write is fenced: etcd applies it only while that leader's key stands, so a leader that was
// paused or cut off can change nothing.
package store

import (
	"context"
	"errors"
)

// ErrDeposed is the error of a write by a controller that no longer leads.
var ErrDeposed = errors.New("this controller is no longer the leader")

// KV is a leader's access to stored state. Keys are relative, such as "jobs/42",
// and values may be of any size.
type KV interface {
	// Get returns a key's value, or nil if it has none.
	Get(ctx context.Context, key string) ([]byte, error)
	// List returns the keys that start with prefix, with their values.
	List(ctx context.Context, prefix string) (map[string][]byte, error)
	// Apply makes all of the changes or none, and none unless this controller still leads.
	// After any error but ErrDeposed they may have been made all the same.
	Apply(ctx context.Context, changes ...Change) error
}

// MaxChanges is the most that one Apply takes.
const MaxChanges = 48

// Change sets a key, or deletes it if Value is nil.
type Change struct {
	Key   string
	Value []byte
}

// Term identifies one leader's time with one site. Agents compare terms to refuse a deposed leader.
type Term struct {
	Installation string // It is made once, with the stored data.
	Epoch        uint64 // It rises when a backup is restored.
	Number       uint64 // It rises with each term of an epoch.
}
