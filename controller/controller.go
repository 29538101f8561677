// Package controller runs ostler's controller: alone with an embedded etcd, or as one of several
// replicas on an etcd cluster.
//
// Every replica serves the API and holds agents' streams (internal/api). The one that wins the election in etcd
// (election.go) loads the stored state and runs a term (term.go), in which internal/leader makes every decision.
package controller

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"ostler.example/ostler/controller/internal/api"
	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/version"
)

// replica is one running controller.
type replica struct {
	config   Config
	log      *slog.Logger
	address  string // Other replicas reach this one here.
	pageURL  string // Browsers reach it here, unless it serves no page.
	db       *store.DB
	api      *api.Server
	registry *prometheus.Registry
	// offer is the --site file until a leader has considered it, and otherwise nil.
	offer atomic.Pointer[siteOffer]
	// lastSite is the site that was parsed last. Only the goroutine that leads uses it.
	lastSite *parsedSite
	// term is nil unless this replica leads and has a site.
	term atomic.Pointer[term]
}

// Run serves until ctx ends, hands over to another replica if there is one, and returns nil.
// It returns an error if it cannot start, or finds data that it must not touch.
func Run(ctx context.Context, config Config) error {
	if err := config.complete(); err != nil {
		return err
	}
	r := &replica{config: config, log: config.Log, registry: prometheus.NewRegistry()}
	secured, err := config.serverTLS()
	if err != nil {
		return err
	}
	storage, err := config.storage()
	if err != nil {
		return err
	}
	offer, err := readOffer(config.Site)
	if err != nil {
		return err
	}
	server, err := r.newServer(secured)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("%w; give another --listen", err)
	}
	defer listener.Close()
	r.address, err = config.advertised(listener.Addr())
	if err != nil {
		return err
	}
	httpAddress, stopHTTP, err := r.serveHTTP()
	if err != nil {
		return err
	}
	defer stopHTTP()
	r.pageURL = pageURL(httpAddress, r.address)
	storage.Metrics = r.registry
	r.db, err = store.Open(ctx, storage)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer r.db.Close()
	if offer != nil {
		if !r.db.Embedded() {
			offer.replica = r.address
		}
		r.offer.Store(offer)
		r.lastSite = offer.parsedSite
	}
	if config.Insecure {
		r.log.Warn("serving without TLS: whoever can reach the port may do anything", "address", listener.Addr().String())
	}
	return r.serve(ctx, server, listener, httpAddress)
}

func (r *replica) newServer(secured *tls.Config) (*grpc.Server, error) {
	r.config.Auth.Insecure = r.config.Insecure
	guard, err := auth.New(r.config.Auth)
	if err != nil {
		return nil, err
	}
	calls := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram())
	r.registry.MustRegister(calls, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ostler_build_info", Help: "The release of this controller.", ConstLabels: prometheus.Labels{"version": version.Version},
	}, func() float64 { return 1 }))
	options := transport.ServerOptions()
	if secured != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secured)))
	} else if !r.config.Insecure {
		options = append(options, grpc.Creds(auth.LocalCredentials()))
	}
	server := grpc.NewServer(slices.Concat(options, []grpc.ServerOption{
		// TLS has a read buffer of its own. With gRPC's too, the leader of 28,083 agents takes 40% more memory.
		grpc.ReadBufferSize(0),
		// With windows of a fixed size, gRPC does not answer each report with a ping to measure the bandwidth.
		// At that size those pings cost a follower 40% more CPU.
		grpc.StaticStreamWindowSize(256 << 10), grpc.StaticConnWindowSize(4 << 20),
		grpc.MaxHeaderListSize(64 << 10), api.Codec(),
		grpc.ConnectionTimeout(30 * time.Second),
		grpc.ChainUnaryInterceptor(calls.UnaryServerInterceptor()),
		grpc.ChainStreamInterceptor(calls.StreamServerInterceptor()),
	}, guard.ServerOptions())...)
	r.api = api.New(server, services, r.registry, r.log)
	return server, nil
}

// drainTime is how long calls may go on once a replica is told to stop. Watches never end by themselves,
// so they are cut off then.
const drainTime = 3 * time.Second

// serve runs the replica until ctx ends or a part of it fails.
func (r *replica) serve(ctx context.Context, server *grpc.Server, listener net.Listener, httpAddress string) error {
	// The replica keeps following after ctx has ended, so that calls under way can be passed on to the next leader.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	failed := make(chan error, 2)
	tasks.Go(func() { failed <- server.Serve(listener) })
	tasks.Go(func() { failed <- r.runElections(running, ctx) })
	tasks.Go(func() { r.db.Maintain(running) })
	if !r.db.Embedded() {
		tasks.Go(func() { r.api.ShedWhenCutOff(running) })
	}
	tasks.Go(func() {
		if !r.api.WaitReady(running) {
			return
		}
		r.log.Info("ready", "grpc", listener.Addr().String(), "http", httpAddress, "version", version.Version)
		if r.config.Ready != nil {
			r.config.Ready(listener.Addr().String(), httpAddress)
		}
	})
	select {
	case err := <-failed:
		server.Stop()
		return err
	case <-ctx.Done():
	}
	r.log.Info("stopping")
	timeout := drainTime
	if r.db.Embedded() {
		timeout = drainTime / 10 // There is no next leader to wait for.
	}
	defer time.AfterFunc(timeout, server.Stop).Stop()
	// The listener closes first, so that agents that are sent away cannot come straight back.
	tasks.Go(func() {
		time.Sleep(20 * time.Millisecond)
		r.api.Drain()
	})
	server.GracefulStop()
	return nil
}
