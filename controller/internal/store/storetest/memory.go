// Package storetest gives unit tests a store whose writes can be made to fail.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"

	"ostler.example/ostler/controller/internal/store"
)

// Memory is a store.KV in memory. Its zero value is empty and ready.
type Memory struct {
	mu     sync.Mutex
	values map[string][]byte
	fault  error
	writes int
}

// Fail makes every Apply return err; nil mends it.
func (m *Memory) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = err
}

// Writes counts the calls of Apply that succeeded.
func (m *Memory) Writes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes
}

// Get implements store.KV.
func (m *Memory) Get(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Clone(m.values[key]), nil
}

// List implements store.KV.
func (m *Memory) List(_ context.Context, prefix string) (map[string][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := map[string][]byte{}
	for key, value := range m.values {
		if strings.HasPrefix(key, prefix) {
			found[key] = bytes.Clone(value)
		}
	}
	return found, nil
}

// Apply implements store.KV.
func (m *Memory) Apply(_ context.Context, changes ...store.Change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault != nil {
		return m.fault
	}
	if len(changes) > store.MaxChanges {
		return fmt.Errorf("%d changes in one write, over the limit of %d", len(changes), store.MaxChanges)
	}
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	for _, change := range changes {
		if change.Value == nil {
			delete(m.values, change.Key)
		} else {
			m.values[change.Key] = bytes.Clone(change.Value)
		}
	}
	m.writes++
	return nil
}
