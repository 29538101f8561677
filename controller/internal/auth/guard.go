package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/munge"
	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/transport"
)

// Config says whom to believe. Its zero value checks everyone, with the default quota.
type Config struct {
	// Insecure lets anyone do anything.
	Insecure    bool
	MungeSocket string
	// AdminUIDs and SchedulerUIDs give users the rights of those certificates. Root is always a scheduler,
	// since it can seal a credential as any user.
	AdminUIDs, SchedulerUIDs []uint
	// PlansPerSecond bounds each user's calls that make the controller plan.
	PlansPerSecond float64
}

// AddFlags adds a flag for each field but Insecure.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.MungeSocket, "munge-socket", "", "munged's socket `path`, if not its default")
	flags.UintSliceVar(&c.AdminUIDs, "admin-uids", nil, "`uids` that are administrators without a certificate")
	flags.UintSliceVar(&c.SchedulerUIDs, "scheduler-uids", nil, "`uids` beside root's that book jobs for other users, such as SlurmUser's")
	flags.Float64Var(&c.PlansPerSecond, "user-plans-per-second", defaultPlansPerSecond, "how often a user may ask for new advice")
}

// Guard checks calls.
type Guard struct {
	config                 Config
	plans, calls, failures *quota
}

// New returns a guard.
func New(config Config) (*Guard, error) {
	if config.PlansPerSecond < 0 {
		return nil, errors.New("--user-plans-per-second must be above zero")
	}
	plans := cmp.Or(config.PlansPerSecond, defaultPlansPerSecond)
	return &Guard{
		config:   config,
		plans:    newQuota(plans, max(1, int(plans*burstSeconds))),
		calls:    newQuota(callsPerSecond, callsPerSecond*burstSeconds),
		failures: newQuota(failuresPerSecond, failuresPerSecond*burstSeconds),
	}, nil
}

// ServerOptions returns the interceptors that refuse a call, or give it its Caller.
func (g *Guard) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(middleware.UnaryServerInterceptor(g.admit)),
		grpc.ChainStreamInterceptor(middleware.StreamServerInterceptor(g.admit)),
	}
}

func (g *Guard) admit(ctx context.Context) (context.Context, error) {
	method, _ := grpc.Method(ctx)
	need := needOf(method)
	if need == needsNothing {
		return WithCaller(ctx, Identity{}), nil
	}
	caller, err := g.identify(ctx, method)
	if err != nil {
		return nil, err
	}
	passedOn := metadata.ValueFromIncomingContext(ctx, forwardedHeader)
	if len(passedOn) == 1 && (caller.Kind == pki.Controller || caller.Unrestricted) && need != needsReplica {
		// The replica that the caller reached has charged the quota.
		caller = Identity{}
		if err := json.Unmarshal([]byte(passedOn[0]), &caller); err != nil {
			return nil, status.Error(codes.Unauthenticated, "a replica passed on a call without its caller")
		}
	} else if err := g.charge(caller, method); err != nil {
		return nil, err
	}
	if !need.metBy(caller) {
		return nil, status.Errorf(codes.PermissionDenied, "%s may not call %s, which is for %s", caller, method, need)
	}
	return context.WithValue(WithCaller(ctx, caller), guardKey{}, g), nil
}

func (g *Guard) identify(ctx context.Context, method string) (Identity, error) {
	from, ok := peer.FromContext(ctx)
	if !ok {
		return Identity{}, status.Error(codes.Unauthenticated, "the call has no origin")
	}
	host, _, _ := net.SplitHostPort(from.Addr.String())
	if g.config.Insecure {
		return Identity{Name: host, Admin: true, Scheduler: true, Unrestricted: true}, nil
	}
	if local, ok := from.AuthInfo.(localPeer); ok {
		return g.localUser(local)
	}
	if secured, ok := from.AuthInfo.(credentials.TLSInfo); ok && len(secured.State.VerifiedChains) > 0 {
		certificate := secured.State.VerifiedChains[0][0]
		if time.Now().After(certificate.NotAfter) { // A connection can outlive its handshake by months.
			return Identity{}, status.Error(codes.Unauthenticated, "the certificate has expired; renew it with `ostler certs`")
		}
		kind, name := pki.Holder(certificate)
		return Identity{Kind: kind, Name: name, Admin: kind == pki.Admin, Scheduler: kind == pki.Admin || kind == pki.Scheduler}, nil
	}
	uid, err := g.openCredential(ctx, method)
	if err != nil {
		// Forgers wait for their answer, while others on the same login node are served at once.
		g.failures.wait(ctx, host)
		return Identity{}, err
	}
	return g.user(uid), nil
}

// user gives a uid the rights that the settings grant it.
func (g *Guard) user(uid uint32) Identity {
	admin := slices.Contains(g.config.AdminUIDs, uint(uid))
	return Identity{UID: &uid, Admin: admin, Scheduler: admin || uid == 0 || slices.Contains(g.config.SchedulerUIDs, uint(uid))}
}

// localUser trusts root and the controller's own user with everything, since they could change its data anyway.
func (g *Guard) localUser(local localPeer) (Identity, error) {
	switch {
	case local.err != nil:
		return Identity{}, status.Errorf(codes.Unauthenticated,
			"the controller cannot tell which local user is calling (%v); start it with the --tls flags, or with --insecure", local.err)
	case local.uid == 0 || int(local.uid) == os.Geteuid():
		return Identity{UID: &local.uid, Admin: true, Scheduler: true, Unrestricted: true}, nil
	}
	return g.user(local.uid), nil
}

func (g *Guard) openCredential(ctx context.Context, method string) (uint32, error) {
	sealed := metadata.ValueFromIncomingContext(ctx, transport.MungeHeader)
	if len(sealed) != 1 {
		return 0, status.Error(codes.Unauthenticated, "the call has neither a certificate nor a MUNGE credential")
	}
	uid, payload, err := munge.Decode(ctx, g.config.MungeSocket, sealed[0])
	if _, refused := errors.AsType[munge.Refusal](err); refused {
		return 0, status.Error(codes.Unauthenticated, err.Error())
	} else if err != nil {
		return 0, status.Errorf(codes.Unauthenticated, "the controller cannot check MUNGE credentials: %v", err)
	}
	if payload != transport.MungePayload(method) {
		return 0, status.Errorf(codes.Unauthenticated, "the MUNGE credential is for something else; seal %q", transport.MungePayload(method))
	}
	return uid, nil
}

func (g *Guard) charge(caller Identity, method string) error {
	if costly(method) {
		return g.plans.charge(caller)
	}
	return g.calls.charge(caller)
}

type guardKey struct{}

// MayPlan charges the caller for a call that turns out to need planning, or refuses it.
func MayPlan(ctx context.Context) error {
	if g, ok := ctx.Value(guardKey{}).(*Guard); ok {
		return g.plans.charge(Caller(ctx))
	}
	return nil
}
