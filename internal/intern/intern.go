// Package intern keeps one copy of each large value that many holders have, such as the route table of a whole machine.
package intern

import (
	"runtime"
	"sync"
	"weak"
)

// Pool finds values by a key that stands for their content, for as long as something else holds them.
// Nobody may change what is in it. The zero Pool is empty, and safe for concurrent use.
type Pool[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]weak.Pointer[V]
}

// Find returns nil if nobody holds a value of that key.
func (p *Pool[K, V]) Find(key K) *V {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.values[key].Value()
}

// Keep returns the pool's value of a key, which is the given one unless there was another.
func (p *Pool[K, V]) Keep(key K, value *V) *V {
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier := p.values[key].Value(); earlier != nil {
		return earlier
	}
	if p.values == nil {
		p.values = map[K]weak.Pointer[V]{}
	}
	p.values[key] = weak.Make(value)
	runtime.AddCleanup(value, p.forget, key)
	return value
}

func (p *Pool[K, V]) forget(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values[key].Value() == nil {
		delete(p.values, key)
	}
}
