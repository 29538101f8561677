package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// DefaultPrefix starts every key that ostler keeps in etcd.
const DefaultPrefix = "/ostler/"

// The keys below the prefix. docs/controller.md describes their values.
const (
	leaderKey    = "leader"
	stampKey     = "stamp"
	metaKey      = "meta"
	dataPrefix   = "data/"
	chunksPrefix = "chunks/"
)

// Config says where the data is.
type Config struct {
	// DataDir holds an embedded etcd, which is used if there are no Endpoints.
	DataDir string
	// Endpoints are the members of an etcd cluster, and TLS is nil if they are reached without it.
	Endpoints []string
	TLS       *tls.Config
	// Prefix lets several installations share a cluster. Empty is DefaultPrefix.
	Prefix string
	// Quota limits the size of an embedded etcd, in bytes; 0 is etcd's 2 GiB.
	Quota   int64
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// DB is a connection to etcd, embedded or not.
type DB struct {
	prefix   string
	log      *slog.Logger
	metrics  *metrics
	embedded *embedded // It is nil for a cluster.

	// One client for all members would send each a share of the requests, even one that hangs.
	// So there is a client for each, and all requests go to the preferred one until it fails.
	members   []*clientv3.Client
	preferred atomic.Int64
}

// Open starts the embedded etcd, or prepares to reach a cluster, which need not be up yet.
func Open(ctx context.Context, config Config) (*DB, error) {
	db := &DB{prefix: DefaultPrefix, log: config.Log, metrics: newMetrics(config.Metrics)}
	if config.Prefix != "" {
		db.prefix = strings.TrimSuffix(config.Prefix, "/") + "/"
	}
	if db.log == nil {
		db.log = slog.Default()
	}
	if len(config.Endpoints) == 0 {
		if err := db.embed(ctx, config); err != nil {
			return nil, err
		}
		return db, nil
	}
	for _, endpoint := range config.Endpoints {
		client, err := clientv3.New(clientv3.Config{
			Endpoints:            []string{strings.TrimSpace(endpoint)},
			TLS:                  config.TLS,
			Logger:               zap.NewNop(),
			DialKeepAliveTime:    10 * time.Second,
			DialKeepAliveTimeout: 5 * time.Second,
			MaxUnaryRetries:      1,
			DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: 5 * time.Second,
			})},
		})
		if err != nil {
			db.Close()
			return nil, fmt.Errorf("etcd at %s: %w", endpoint, err)
		}
		db.members = append(db.members, client)
	}
	return db, nil
}

// Close ends the connections, and stops an embedded etcd.
func (db *DB) Close() {
	for _, client := range db.members {
		client.Close()
	}
	if db.embedded != nil {
		db.embedded.close()
	}
}

// Embedded reports whether etcd runs in this process, which then has no replicas.
func (db *DB) Embedded() bool { return db.embedded != nil }

// The first two say how long one request may take before another member is tried. That doubles with each round of the
// members, so that a cluster that is merely slow gets its work done.
const (
	shortTimeout = 400 * time.Millisecond
	longTimeout  = time.Second
	// totalTimeout bounds all tries of one request together.
	totalTimeout = 30 * time.Second
)

// request sends a request that is safe to repeat, on one member after another until one answers.
func request[T any](ctx context.Context, db *DB, timeout time.Duration, try func(context.Context, *clientv3.Client) (T, error)) (T, error) {
	if db.Embedded() {
		timeout = totalTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, totalTimeout)
	defer cancel()
	for tries := 1; ; tries++ {
		member := db.preferred.Load()
		attempt, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), timeout)
		answer, err := try(attempt, db.members[member])
		cancel()
		if err == nil || !unanswered(err) {
			return answer, err
		}
		if ctx.Err() == nil {
			db.skipMember(member)
		}
		if tries%len(db.members) == 0 {
			timeout = min(2*timeout, totalTimeout)
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return answer, fmt.Errorf("etcd does not answer: %w", err)
		}
	}
}

// skipMember prefers the next member, unless this one has been skipped already.
func (db *DB) skipMember(member int64) {
	db.preferred.CompareAndSwap(member, (member+1)%int64(len(db.members)))
}

// unanswered reports whether a request failed for want of an answer, so that another member may do better.
func unanswered(err error) bool {
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, rpctypes.ErrTooManyRequests)
}

func (db *DB) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return request(ctx, db, longTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
		return client.Get(ctx, db.prefix+key, options...)
	})
}

// scan visits the keys that start with prefix, in order, as they were at a revision; 0 is the newest.
// It reads a page at a time.
func (db *DB) scan(ctx context.Context, prefix string, revision, page int64, visit func(key string, value []byte, revision int64) error, options ...clientv3.OpOption) error {
	options = append(options, clientv3.WithRange(clientv3.GetPrefixRangeEnd(db.prefix+prefix)), clientv3.WithLimit(page))
	for from := prefix; ; {
		found, err := db.get(ctx, from, append(options, clientv3.WithRev(revision))...)
		if err != nil {
			return err
		}
		if revision == 0 {
			revision = found.Header.Revision
		}
		for _, pair := range found.Kvs {
			key := string(pair.Key[len(db.prefix):])
			if err := visit(key, pair.Value, revision); err != nil {
				return err
			}
			from = key + "\x00"
		}
		if !found.More {
			return nil
		}
	}
}

// sleep waits, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
