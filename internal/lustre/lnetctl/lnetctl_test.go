package lnetctl_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
)

func TestEveryVersion(t *testing.T) {
	for _, version := range []string{"2.12.9", "2.14.0", "2.15.8", "2.16.1", "2.17.0"} {
		t.Run(version, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { testVersion(t, version) }) })
	}
}

func testVersion(t *testing.T, version string) {
	network, ctx := lnetsim.NewNetwork(lnetsim.Options{}), t.Context()
	router := network.Add(lnetsim.Host{Name: "router", NIDs: []string{"7@gni", "10.0.0.1@o2ib"}, Router: true})
	node := network.Add(lnetsim.Host{Name: "server", Version: version, NIDs: []string{"10.0.0.10@o2ib"}})
	tool := lnetctl.Tool{Runner: node}
	if routes, err := tool.Table(ctx); err != nil || len(routes.Routes) > 0 {
		t.Errorf("an empty table reads as %v, %v", routes, err)
	}
	want := []lnetctl.Route{
		{Net: "gni", Gateway: "10.0.0.1@o2ib", Hops: 1, Priority: 5, Up: true},
		{Net: "gni2", Gateway: "10.0.0.1@o2ib", Priority: lnetctl.MaxPriority, Up: true},
	}
	if err := errors.Join(tool.AddRoute(ctx, want[1]), tool.AddRoute(ctx, want[0])); err != nil {
		t.Fatal(err)
	}
	if got, err := tool.Table(ctx); err != nil || !slices.Equal(got.Routes, want) {
		t.Errorf("Routes() = %v, %v, want %v", got, err, want)
	}
	if _, failed := errors.AsType[*lnetctl.Error](tool.DeleteRoute(ctx, "tcp9", "10.0.0.1@o2ib")); !failed {
		t.Error("deleting a route to an unknown net did not fail")
	}
	if got, err := tool.Ping(ctx, "10.0.0.1@o2ib", time.Second); !slices.Equal(got, router.NIDs) {
		t.Errorf("Ping() = %v, %v, want %v", got, err, router.NIDs)
	}
	if _, err := tool.Ping(ctx, "10.0.0.2@o2ib", time.Second); !errors.Is(err, lnetctl.ErrUnanswered) {
		t.Errorf("a ping of nobody gave %v", err)
	}
	if got, err := tool.PrimaryNID(ctx, "10.0.0.1@o2ib"); got != "7@gni" {
		t.Errorf("PrimaryNID() = %q, %v", got, err)
	}

	if _, err := tool.Rules(ctx); errors.Is(err, lnetctl.ErrNoUDSP) != (version < "2.15") {
		t.Errorf("Rules() gave %v", err)
	} else if err == nil {
		err = errors.Join(tool.AddRule(ctx, "1@gni", "7@gni"), tool.AddRule(ctx, "[8-15]@gni", "7@gni"), tool.DeleteRule(ctx, 0))
		if got, _ := tool.Rules(ctx); err != nil || !slices.Equal(got, []lnetctl.Rule{{Destination: "[8-15]@gni", Routers: "7@gni"}}) {
			t.Errorf("the rules are %v, after %v", got, err)
		}
	}

	node.SetUnprivileged(true)
	if _, err := tool.Table(ctx); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("without root, Routes() gave %v", err)
	}
	if _, err := tool.Ping(ctx, "10.0.0.1@o2ib", time.Second); err == nil || errors.Is(err, lnetctl.ErrUnanswered) {
		t.Errorf("without root, Ping() gave %v, which blames the peer", err)
	}
}

func TestBadArgumentsRunNothing(t *testing.T) {
	tool := lnetctl.Tool{Runner: lustre.RunnerFunc(func(_ context.Context, _ string, args ...string) (lustre.Output, error) {
		t.Errorf("ran lnetctl %q", args)
		return lustre.Output{}, nil
	})}
	ctx := t.Context()
	refused := []error{
		tool.DeleteRule(ctx, -1),
		tool.AddRoute(ctx, lnetctl.Route{Net: "tcp", Gateway: "1@gni", Hops: 256}),
		tool.AddRoute(ctx, lnetctl.Route{Net: "tcp", Gateway: "1@gni", Priority: lnetctl.MaxPriority + 1}),
		tool.AddRule(ctx, "10.1.0.[1,3]@tcp1", "1@gni"),
		tool.AddRule(ctx, "tcp1", "1@gni"),
	}
	for _, bad := range []string{"", "--all", "*@tcp", "router1@tcp", "1@gni 2@gni", "1@gni,2@gni", "1@gni\n", "$(id)@tcp", "-1@gni"} {
		_, pingErr := tool.Ping(ctx, bad, time.Second)
		_, peerErr := tool.PrimaryNID(ctx, bad)
		refused = append(refused, pingErr, peerErr, tool.DeleteRoute(ctx, "tcp", bad), tool.DeleteRoute(ctx, bad, "1@gni"),
			tool.AddRoute(ctx, lnetctl.Route{Net: "tcp", Gateway: bad}), tool.AddRule(ctx, bad, "1@gni"), tool.AddRule(ctx, "1@gni", bad))
	}
	if at := slices.Index(append(refused, tool.DeleteRoute(ctx, "tcp", "[1-9]@gni")), nil); at >= 0 {
		t.Errorf("call %d was not refused", at)
	}
}

// An empty table invites changes, so nothing else may read as one.
func TestStrangeOutputIsNoTable(t *testing.T) {
	for name, output := range map[string]lustre.Output{
		"a usage message":         {Stdout: []byte("Usage: lnetctl COMMAND\n")},
		"an error with exit 0":    {Stdout: []byte("show:\n- route:\n  errno: -100\n  descr: Network is down\n")},
		"a crash":                 {Exit: 139},
		"a table that is cut off": {Stdout: []byte("route:\n    - net: tcp\n      gateway: 1@gni\n      hop: 1\n")},
	} {
		tool := lnetctl.Tool{Runner: lustre.RunnerFunc(func(context.Context, string, ...string) (lustre.Output, error) { return output, nil })}
		if routes, err := tool.Table(t.Context()); err == nil {
			t.Errorf("%s reads as %v", name, routes)
		}
	}
}

// Real LNet held a ping of a frozen router for 187 s, whatever its timeout.
func TestAPingThatOverruns(t *testing.T) {
	for name, tt := range map[string]struct {
		start, answer, within time.Duration
		want                  error
	}{
		"the router is frozen": {10 * time.Millisecond, time.Hour, 1200 * time.Millisecond, lnetctl.ErrUnanswered},
		"the node is slow":     {3 * time.Second, time.Millisecond, time.Minute, nil},
		"the node hangs":       {time.Hour, 0, time.Minute, context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			tool := lnetctl.Tool{Runner: lustre.RunnerFunc(func(ctx context.Context, _ string, args ...string) (lustre.Output, error) {
				takes := tt.start
				if args[0] == "ping" {
					takes += tt.answer
				}
				select {
				case <-time.After(takes):
					return lustre.Output{Stdout: []byte("- nid: 1@gni\n")}, nil
				case <-ctx.Done():
					return lustre.Output{}, ctx.Err()
				}
			})}
			began := time.Now()
			if _, err := tool.Ping(t.Context(), "1@gni", time.Second); !errors.Is(err, tt.want) || time.Since(began) > tt.within {
				t.Errorf("%s: Ping() gave %v after %v, want %v", name, err, time.Since(began), tt.want)
			}
		})
	}
}
