// Package demo runs the whole loop in one process: the real controller and real agents, over
// real gRPC, on a machine whose nodes' files and tools are simulated.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/controller"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// patience bounds each step, all of which take a few seconds at most on an idle computer.
const patience = 90 * time.Second

// Config says what to run the demo on.
type Config struct {
	// Site is a site file or preset:NAME.
	Site string
	// Listen and HTTP are the controller's addresses. An empty HTTP serves nothing.
	Listen, HTTP string
	// Insecure allows a Listen that is not on loopback.
	Insecure bool
	// For keeps jobs and faults coming until so long after the start. The story is told in full regardless.
	For time.Duration
	// Out takes the story, and Log that of the controller.
	Out io.Writer
	Log *slog.Logger
}

type demo struct {
	config  Config
	site    *site.Site
	machine *simnode.Machine
	// hasRules says that the site's own selection rules name every client, which leaves none to steer.
	hasRules bool
	client   transport.Client
	conn     *grpc.ClientConn
	launcher *remote.Controller
	routes   pb.RouteServiceClient
	compute  []string
	running  sync.WaitGroup
	// stopAgent has an entry for each agent that was started.
	stopAgent map[string]context.CancelFunc

	mu sync.Mutex
	// state has the faults that the demo has made, and gives the paths of simulated traffic.
	state             *site.State
	jobs              map[string]*runningJob
	submitted, pushes int
}

// Run tells the story, and returns an error if any step of the loop did not work. Once the
// story is told, the end of ctx is an ordinary way to stop.
func Run(ctx context.Context, config Config) error {
	deadline := time.Now().Add(config.For)
	bundle, err := sitefile.ReadBundle(config.Site)
	if err != nil {
		return err
	}
	s, err := sitefile.Load(config.Site)
	if err != nil {
		return err
	}
	d := &demo{config: config, site: s, state: site.NewState(s), stopAgent: map[string]context.CancelFunc{}, jobs: map[string]*runningJob{}}
	for _, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			d.compute = append(d.compute, node.Name)
		}
	}
	if len(d.compute) == 0 || len(s.OSTs) == 0 {
		return fmt.Errorf("%s has no compute node or no OST, so no job can run on it", config.Site)
	}
	d.introduce(bundle["site.yaml"])

	folder, err := os.MkdirTemp("", "ostler-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	ctx, stop := context.WithCancelCause(ctx)
	defer d.running.Wait()
	defer stop(nil)

	d.machine = simnode.New(s, lnetsim.Options{})
	d.hasRules = d.machine.FollowClients(ctx) > 0
	if err := d.startController(ctx, folder, stop); err != nil {
		return cmp.Or(reasonFor(ctx), err)
	}
	defer d.conn.Close()
	if err := d.tell(ctx); err != nil {
		return cmp.Or(reasonFor(ctx), err)
	}
	if time.Now().Before(deadline) {
		err = d.churn(ctx, deadline)
	}
	if errors.Is(context.Cause(ctx), errController) {
		return context.Cause(ctx)
	}
	return err
}

var errController = errors.New("the controller stopped")

// reasonFor says why the demo was cut short, or returns nil if it was not.
func reasonFor(ctx context.Context) error {
	if cause := context.Cause(ctx); cause == nil || errors.Is(cause, errController) {
		return cause
	}
	return errors.New("interrupted")
}

func (d *demo) startController(ctx context.Context, folder string, stop context.CancelCauseFunc) error {
	bundle, err := sitefile.Marshal(d.machine.Addressed())
	if err != nil {
		return err
	}
	if err := sitefile.WriteBundle(folder, bundle, false); err != nil {
		return err
	}
	ready := make(chan [2]string, 1)
	config := controller.Config{
		Site:     filepath.Join(folder, "site.yaml"),
		DataDir:  filepath.Join(folder, "data"),
		Listen:   d.config.Listen,
		HTTP:     d.config.HTTP,
		Insecure: d.config.Insecure,
		OpenPage: true,
		Log:      d.config.Log,
		Ready:    func(grpcAddress, httpAddress string) { ready <- [2]string{grpcAddress, httpAddress} },
	}
	// A real controller first gives a whole machine time to connect, and distrusts a returning router for longer.
	config.Routing.Grace, config.Routing.HoldDown = time.Millisecond, 5*time.Second
	d.running.Go(func() {
		if err := controller.Run(ctx, config); err != nil {
			stop(fmt.Errorf("%w: %w", errController, err))
		}
	})
	var addresses [2]string
	select {
	case addresses = <-ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	d.client = transport.Client{Controllers: []string{dialable(addresses[0])}, Insecure: true}
	d.conn, err = d.client.Dial()
	if err != nil {
		return err
	}
	d.launcher, d.routes = remote.New(d.conn), pb.NewRouteServiceClient(d.conn)
	d.say("1. The controller is up at %s.", addresses[0])
	if addresses[1] != "" {
		d.say("   Its page is at http://%s/ and its metrics are at /metrics.", dialable(addresses[1]))
	}
	return nil
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.config.Out, format+"\n", args...) }

// await polls until done reports true. Its error says what did not happen.
func await(ctx context.Context, what string, done func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done(ctx) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting until %s", what)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}
