package rig

import (
	"bytes"
	"net"
	"slices"
	"sync"
)

// Proxy passes TCP connections on to a target, and can be cut as a network is: nothing is refused or
// reset, and what was sent arrives, late, once the cut is mended.
type Proxy struct {
	Address  string
	target   string
	listener net.Listener

	mu     sync.Mutex
	mended *sync.Cond
	cuts   []string
	closed bool
}

// NewProxy listens on a free loopback address.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), target: target, listener: listener}
	p.mended = sync.NewCond(&p.mu)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.connect(conn)
		}
	}()
	return p, nil
}

// Cut holds up the connections whose first bytes contain mark. The empty mark is in all of them.
func (p *Proxy) Cut(mark string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cuts = append(p.cuts, mark)
}

// Mend undoes one Cut with this mark.
func (p *Proxy) Mend(mark string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.cuts, mark); at >= 0 {
		p.cuts = slices.Delete(p.cuts, at, at+1)
	}
	p.mended.Broadcast()
}

// Close stops listening. Connections end with the processes at their ends.
func (p *Proxy) Close() {
	p.listener.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.mended.Broadcast()
}

func (p *Proxy) waitUncut(opening []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && slices.ContainsFunc(p.cuts, func(mark string) bool { return bytes.Contains(opening, []byte(mark)) }) {
		p.mended.Wait()
	}
}

func (p *Proxy) connect(client net.Conn) {
	defer client.Close()
	opening := make([]byte, 4096)
	n, err := client.Read(opening)
	if err != nil {
		return
	}
	opening = opening[:n]
	p.waitUncut(opening)
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	if _, err := server.Write(opening); err != nil {
		return
	}
	done := make(chan struct{}, 2)
	pass := func(to, from net.Conn) {
		defer func() { done <- struct{}{} }()
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			p.waitUncut(opening)
			if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
				return
			}
		}
	}
	go pass(server, client)
	go pass(client, server)
	<-done
}

// CutAll cuts proxies wholly, and returns the function that mends them.
func CutAll(proxies []*Proxy) (mend func()) {
	var all links
	for _, proxy := range proxies {
		all = append(all, link{proxy, ""})
	}
	return all.Isolate()
}
