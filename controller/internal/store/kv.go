// Package store keeps the controller's state in etcd.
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

// Term identifies one leader's time in office.
type Term struct {
	Installation string // made once, with the stored data
	Epoch        uint64 // rises when a backup is restored
	Number       uint64 // rises with each leader of an epoch
}
