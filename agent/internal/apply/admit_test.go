package apply_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestAnObserverOnlyReports(t *testing.T) {
	for name, enabled := range map[string]bool{"by the controller's word": true, "by its own settings": false} {
		t.Run(name, func(t *testing.T) {
			test(t, "r1=0 r2=10", func(r *rig) {
				r.config.Enabled = enabled
				r.restart()
				share := r.share("r1=100! -r2 r3=0", rule("11", "r3", 0))
				share.Apply = !enabled
				r.offer(share)
				r.wait(time.Hour)
				r.wantNoChanges()
				if s := r.status(); !s.Readable || len(s.Routes) != 3 || s.Accepted.GetSequence() != 1 || s.Applied != nil {
					r.Errorf("the status is %v", s)
				}
				if files, _ := os.ReadDir(r.config.StateDir); !enabled && len(files) > 0 {
					r.Errorf("it wrote %v", files)
				}
			})
		})
	}
}

func TestVersions(t *testing.T) {
	for name, tt := range map[string]struct {
		version *pb.Version // after first, 1.5.1
		problem string
	}{
		"the same again":  {&pb.Version{Installation: "first", Epoch: 1, Term: 5, Sequence: 1}, ""},
		"a new leader":    {&pb.Version{Installation: "first", Epoch: 1, Term: 6}, ""},
		"after a restore": {&pb.Version{Installation: "first", Epoch: 2, Term: 1}, ""},
		"an older one":    {&pb.Version{Installation: "first", Epoch: 1, Term: 5}, "older"},
		"a former leader": {&pb.Version{Installation: "first", Epoch: 1, Term: 4, Sequence: 99}, "older"},
		"a former epoch":  {&pb.Version{Installation: "first", Term: 99}, "older"},
		"a foreign one":   {&pb.Version{Installation: "second", Epoch: 9}, "/installation"},
		"none":            {nil, "without a version"},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				testOn(t, "2.17.0", "r1=0", func(r *rig) {
					r.offer(r.share("r1=0"))
					if restarts {
						r.restart()
					}
					share := r.share("r1=0 r2=10")
					share.Version = tt.version
					r.offer(share)
					if tt.problem == "" {
						r.wantTable("r1=0 r2=10")
					} else {
						r.wantTable("r1=0")
						r.wantProblem(tt.problem)
					}
				})
			})
		}
	}
}

func TestAnAdministratorAllowsANewInstallation(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.offer(r.share("r1=0"))
		foreign := r.share("r1=0 r2=10")
		foreign.Version.Installation, foreign.Version.Term = "second", 1
		r.offer(foreign)
		if err := os.Remove(filepath.Join(r.config.StateDir, "installation")); err != nil {
			r.Fatal(err)
		}
		r.wait(6 * time.Second)
		r.wantTable("r1=0 r2=10")
		r.wantApplied()
		r.offer(r.share("r1=0 -r2"))
		r.wantProblem(`follows "second"`)
	})
}

func TestRefusesAShareThatMakesNoSense(t *testing.T) {
	for problem, spoil := range map[string]func(*pb.RouteShare){
		"no LNet net":            func(s *pb.RouteShare) { s.Nets[0].Net = "--all" },
		"10.0.0.[1-9]@tcp":       func(s *pb.RouteShare) { s.Nets[0].Remove = []string{"10.0.0.[1-9]@tcp"} },
		"both keeps and removes": func(s *pb.RouteShare) { s.Nets[0].Remove = []string{primary("r1")} },
		"the net tcp1 twice":     func(s *pb.RouteShare) { s.Nets = append(s.Nets, s.Nets[0]) },
		"twice as a gateway":     func(s *pb.RouteShare) { s.Nets[0].Gateways[1].Nid = near("r1") },
		"at priority 4294967295": func(s *pb.RouteShare) { s.Nets[0].Gateways[1].Priority = 1<<32 - 1 },
		"more than 16384 routes": func(s *pb.RouteShare) { s.Nets[0].Remove = make([]string, 20000) },
		"two of its rules":       func(s *pb.RouteShare) { s.Rules = append(s.Rules, rule("[11-12]", "r1", 0), rule("12", "r2", 0)) },
	} {
		testOn(t, "2.17.0", "r1=0", func(r *rig) {
			share := r.share("r1=0 r2=10")
			spoil(share)
			r.offer(share)
			r.wantNoChanges()
			r.wantProblem(problem)
		})
	}
}

func TestRunsEachPingOnce(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		orders := &pb.PingOrders{Pings: []*pb.Ping{{Id: 1, Nid: near("r1")}, {Id: 2, Nid: near("r7"), TimeoutSeconds: 2}, {Id: 3, Nid: "--help"}}}
		want := func(outcomes ...pb.PingOutcome) {
			r.Helper()
			r.applier.Ping(orders)
			r.wait(3 * time.Second)
			results := r.applier.Take().GetPings()
			slices.SortFunc(results, func(a, b *pb.PingResult) int { return int(a.Id) - int(b.Id) })
			if !slices.EqualFunc(results, outcomes, func(r *pb.PingResult, o pb.PingOutcome) bool { return r.Outcome == o }) {
				r.Errorf("the results are %v, want %v", results, outcomes)
			}
		}
		all := []pb.PingOutcome{pb.PingOutcome_PING_OUTCOME_ANSWERED, pb.PingOutcome_PING_OUTCOME_UNANSWERED, pb.PingOutcome_PING_OUTCOME_UNSPECIFIED}
		want(all...)
		want()
		r.applier.Resend()
		if status := r.applier.Take().GetRoutes(); status == nil {
			r.Error("a new controller is not told the status")
		}
		want(all...)
	})
}
