// Package web serves the controller's read-only page. Anyone who reaches the HTTP port may read it,
// so it shows the machine and the jobs' ids and sizes, and never who did what, their reasons, or their paths.
package web

import (
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

//go:embed assets
var assets embed.FS

// refresh is how long a snapshot is served, so that the leader's work does not grow with the number of readers.
const refresh = time.Second

// Replica is what the serving replica knows at one moment.
type Replica struct {
	// Machine is nil unless the replica leads and has a site.
	Machine *Machine
	// Ready says that the replica leads, or reaches the one that does.
	Ready bool
	// Leader is the API address of the other replica that leads, if any does.
	Leader string
}

// Machine is a leader's view. Its functions are called when a snapshot is due.
type Machine struct {
	Site *site.Site
	// Measured returns the machine, which must not be changed, and a test of whether a resource's load is known.
	Measured func() (state *site.State, fresh func(site.Resource) bool)
	Status   func() *pb.GetStatusResponse
	Routing  func() Routes
	// Jobs lists the running and the finished jobs.
	Jobs func() []ledger.Status
}

// Routes is the state of routers and routes at a glance. Its readers share it, and must not change it.
type Routes struct {
	Routers *pb.ListRoutersResponse // in the site's order
	Rollout *pb.Rollout
	Changes []*pb.RouteChange // people's and the controller's own, newest first
}

type page struct {
	replica func() Replica

	mu      sync.Mutex
	made    time.Time
	machine *Machine
	state   []byte // gzipped, as is layout
	layout  []byte
	// generation tells a reader that its layout is of another site.
	generation int64

	// tracing is held by the one reader who may use traced.
	tracing chan struct{}
	traced  traced
}

// Handler serves the page at /, and its data under /page/. The data's form is not a stable interface.
func Handler(replica func() Replica) http.Handler {
	p := &page{replica: replica, tracing: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.HandleFunc("GET /page/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
	})
	mux.HandleFunc("GET /page/state.json", func(w http.ResponseWriter, r *http.Request) {
		state, _ := p.current()
		serveJSON(w, r, state)
	})
	mux.HandleFunc("GET /page/layout.json", func(w http.ResponseWriter, r *http.Request) {
		_, layout := p.current()
		serveJSON(w, r, layout)
	})
	mux.HandleFunc("GET /page/paths.json", p.servePaths)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	})
}

func (p *page) current() (state, layout []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	replica := p.replica()
	if replica.Machine != p.machine || p.layout == nil {
		p.machine, p.generation, p.made = replica.Machine, time.Now().UnixMicro(), time.Time{}
		p.layout = pack(newLayout(p.machine, p.generation))
	}
	if time.Since(p.made) >= refresh {
		s := snapshot{Version: version.Version, Generation: p.generation, Ready: replica.Ready, Leader: replica.Leader}
		if p.machine != nil {
			s.Machine = newMachineState(p.machine)
		}
		p.state, p.made = pack(s), time.Now()
	}
	return p.state, p.layout
}

// pack returns a value as gzipped JSON, or nil if it has no such form.
func pack(value any) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	if json.NewEncoder(w).Encode(value) != nil || w.Close() != nil {
		return nil
	}
	return packed.Bytes()
}

func serveJSON(w http.ResponseWriter, r *http.Request, packed []byte) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		http.Error(w, "the controller holds a figure that is no number", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Vary", "Accept-Encoding")
	// A failed write means that the reader has gone.
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
	} else {
		_, _ = io.Copy(w, plain)
	}
}
