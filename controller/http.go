package controller

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// handler returns everything that is served over HTTP. None of it changes anything.
func (r *replica) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", r.metrics())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.api.Ready() {
			http.Error(w, "not ready: this replica has no leader, or is stopping", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /", r.page())
	return mux
}

// metrics serves those of the process and the embedded etcd, of the replica, and of its term if it leads.
func (r *replica) metrics() http.HandlerFunc {
	scrapes := make(chan struct{}, 4)
	return func(w http.ResponseWriter, request *http.Request) {
		select {
		case scrapes <- struct{}{}:
			defer func() { <-scrapes }()
		case <-request.Context().Done():
			return
		}
		sources := prometheus.Gatherers{prometheus.DefaultGatherer, r.registry}
		if t := r.term.Load(); t != nil {
			sources = append(sources, t.registry)
		}
		promhttp.HandlerFor(sources, promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError,
			ErrorLog:      slog.NewLogLogger(r.log.Handler(), slog.LevelError),
		}).ServeHTTP(w, request)
	}
}

func (r *replica) serveHTTP() (address string, stop func(), err error) {
	if r.config.HTTP == "" {
		return "", func() {}, nil
	}
	listener, err := net.Listen("tcp", r.config.HTTP)
	if err != nil {
		return "", nil, fmt.Errorf("%w; give another --http", err)
	}
	server := &http.Server{
		Handler:     r.handler(),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelWarn),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener) // It retries all that can be retried, and otherwise ends with Close.
	}()
	return listener.Addr().String(), func() { server.Close(); <-done }, nil
}
