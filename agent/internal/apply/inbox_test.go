package apply_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// serverSet has the rig's server send all clients' data through r1, with r2 as their backup.
// Its routers are r1 to r3, and one on another net.
func serverSet() resource.Set {
	return resource.Set{
		Routers: &resource.Routers{
			NIDs: [][]string{{primary("r1"), near("r1")}, {primary("r2"), near("r2")}, {primary("r3"), near("r3")}, {"10.1.0.9@tcp1"}},
			Nets: []site.Net{{Name: "tcp0", Routers: []site.RouterID{0, 1, 2}, Managed: true}},
		},
		Health: &resource.Health{},
		Plan: &resource.Plan{Apply: true, Standby: 100, Server: true, Groups: []resource.Group{
			{ClientNet: "tcp1", Routes: route.List{{Router: 0}, {Router: 1, Priority: 10}}, Clients: []string{"10.1.0.[11-14]@tcp1"}, Followed: true},
		}},
		Orders: &resource.Orders{UDSP: true},
	}
}

const serverTable = "r1=0 r2=10 r3=100"

// directive returns every kind at the next version.
func (r *rig) directive(set resource.Set) *pb.ConnectResponse {
	version := r.desired("").Version
	of := func(value any) *pb.Resource {
		body := resource.Encode(value)
		return &pb.Resource{Version: version, Hash: body.Hash[:], Body: body.Data}
	}
	return &pb.ConnectResponse{Routers: of(set.Routers), Health: of(set.Health), Plan: of(set.Plan), Orders: of(set.Orders)}
}

func withVersion(directive *pb.ConnectResponse, version *pb.Version) *pb.ConnectResponse {
	directive.Routers.Version, directive.Health.Version, directive.Plan.Version, directive.Orders.Version = version, version, version, version
	return directive
}

func (r *rig) receive(directive *pb.ConnectResponse) {
	r.applier.Receive(directive)
	r.wait(10 * time.Second)
}

func TestHealthAloneTakesTrafficOffARouter(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		set := serverSet()
		r.receive(r.directive(set))
		r.wantTable(serverTable)
		r.wantApplied()

		commands := r.server.Commands()
		set.Health.Out = map[site.RouterID]resource.Outage{3: {}}
		r.applier.Receive(&pb.ConnectResponse{Health: r.directive(set).Health})
		r.wait(time.Millisecond)
		if ack := r.status().acks[resource.KindHealth]; ack.GetApplied().GetSequence() != r.sequence || r.server.Commands() != commands {
			r.Errorf("another net's router is answered with %v, after %d commands", ack, r.server.Commands()-commands)
		}

		set.Health.Out[0] = resource.Outage{}
		r.receive(&pb.ConnectResponse{Health: r.directive(set).Health})
		r.wantTable("r1=300 r2=10 r3=100")
		real, _ := resource.ParseTable(r.status().Differences, 4)
		if want := (route.List{{Router: 1, Priority: 10}, {Router: 2, Priority: 100}, {Router: 0, Priority: 300}}); !slices.Equal(real["tcp1"], want) {
			r.Errorf("it reports %v, want %v", real, want)
		}
	})
}

func TestABodyIsAskedForOnlyIfItIsNotHeld(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		whole := r.directive(serverSet())
		brief := proto.CloneOf(whole)
		brief.Plan.Body = nil
		r.receive(brief)
		r.wantNoChanges()
		if s := r.status(); s.GetMissing().GetSequence() != 1 || s.GetAccepted() != nil {
			r.Errorf("a plan without its body is answered with %v", s.Ack)
		}
		r.receive(&pb.ConnectResponse{Plan: whole.Plan})
		r.wantApplied()

		brief = r.directive(serverSet())
		brief.Welcome, brief.Routers.Body, brief.Plan.Body, r.latest = &pb.Welcome{}, nil, nil, status{}
		r.receive(brief)
		r.wantApplied()
		if s := r.status(); s.GetMissing() != nil || s.RouteTable == nil {
			r.Errorf("a new controller is told %v and the table %v", s.Ack, s.RouteTable)
		}
	})
}

func TestResourcesThatDoNotBelongTogetherAreNotApplied(t *testing.T) {
	for name, spoil := range map[string]func(resource.Set) *pb.Welcome{
		"a new controller has not sent its plan": func(resource.Set) *pb.Welcome { return &pb.Welcome{} },
		"the site has changed":                   func(s resource.Set) *pb.Welcome { s.Health.Site = "another"; return nil },
		"a router does not exist":                func(s resource.Set) *pb.Welcome { s.Health.Out[77] = resource.Outage{}; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			testOn(t, "2.17.0", serverTable, func(r *rig) {
				set := serverSet()
				r.receive(r.directive(set))
				set.Health.Out = map[site.RouterID]resource.Outage{0: {}}
				welcome := spoil(set)
				r.receive(&pb.ConnectResponse{Welcome: welcome, Health: r.directive(set).Health})
				r.wantNoChanges()
			})
		})
	}
}

func TestALoanComesBeforeThePlansRuleAndExpires(t *testing.T) {
	test(t, serverTable, func(r *rig) {
		set := serverSet()
		set.Plan.Groups = []resource.Group{
			{ClientNet: "tcp1", Routes: route.List{{Router: 0}}, Clients: []string{"10.1.0.[11-12]@tcp1"}, Followed: true},
			{ClientNet: "tcp1", Routes: route.List{{Router: 1}}, Clients: []string{"10.1.0.[13-14]@tcp1"}, Followed: true},
		}
		set.Orders.Loans = []resource.Loan{{Job: "7", Routers: []site.RouterID{2}, Clients: []string{"10.1.0.[12-13]@tcp1"}}}
		directive := r.directive(set)
		directive.Orders.LifetimeSeconds = 60
		r.receive(directive)
		r.wantCarriers("r1 r3 r3 r2")
		if !slices.ContainsFunc(r.status().Rules, func(rule *pb.UdspRule) bool { return rule.JobId == "7" }) {
			r.Errorf("it reports the rules %v", r.status().Rules)
		}
		// News of routers must not give the loan a new lifetime.
		r.wait(30 * time.Second)
		r.receive(&pb.ConnectResponse{Health: r.directive(set).Health})
		r.wait(11 * time.Second)
		r.wantCarriers("r1 r1+r2 r1+r2 r2")
		r.receive(&pb.ConnectResponse{Health: r.directive(set).Health})
		r.wantCarriers("r1 r1 r2 r2")
	})
}

func TestAnObserverOnlyReports(t *testing.T) {
	for name, restrain := range map[string]func(*rig, resource.Set){
		"by the controller's word": func(_ *rig, s resource.Set) { s.Plan.Apply = false },
		"while frozen":             func(_ *rig, s resource.Set) { s.Health.Frozen = true },
		"by its own settings":      func(r *rig, _ resource.Set) { r.config.Enabled = false },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, "r1=5", func(r *rig) {
				set := serverSet()
				restrain(r, set)
				r.restart()
				r.receive(r.directive(set))
				r.wait(time.Hour)
				r.wantNoChanges()
				if s := r.status(); len(s.GetDifferences()) == 0 || s.GetAccepted().GetSequence() != 1 || s.GetApplied() != nil {
					r.Errorf("the status is %v", s)
				}
				if files, _ := os.ReadDir(r.config.StateDir); !r.config.Enabled && len(files) > 0 {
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
			if restarts && name == "an older one" {
				continue // A leader sends a restarted agent the newest of each kind, however old that is.
			}
			t.Run(name, func(t *testing.T) {
				testOn(t, "2.17.0", "r1=0", func(r *rig) {
					set := serverSet()
					r.receive(r.directive(set))
					if restarts {
						r.restart()
					}
					set.Health.Out = map[site.RouterID]resource.Outage{0: {}}
					r.receive(withVersion(r.directive(set), tt.version))
					if tt.problem == "" {
						r.wantTable("r1=300 r2=10 r3=100")
					} else {
						r.wantTable(serverTable)
						r.wantProblem(tt.problem)
					}
				})
			})
		}
	}
}

func TestAnAdministratorAllowsANewInstallation(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.give(r.desired("r1=0"))
		directive := r.directive(serverSet())
		r.receive(withVersion(directive, &pb.Version{Installation: "second", Term: 1, Sequence: r.sequence}))
		r.wantTable("r1=0")
		if err := os.Remove(filepath.Join(r.config.StateDir, "installation")); err != nil {
			r.Fatal(err)
		}
		r.wait(10 * time.Second)
		r.wantTable(serverTable)
		r.wantApplied()
		r.receive(r.directive(serverSet()))
		r.wantProblem(`follows "second"`)
	})
}

// The desired state is written as in format 1, with the field that named a net by its digest.
func TestStateFilesOfFormat1StillOpen(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.stop()
		r.byHand("udsp add --dst 10.1.0.11@tcp1 --rte " + primary("r1"))
		routes := r.desired("r1=0 r2=10")
		routes.Nets[0].ProtoReflect().SetUnknown([]byte{4<<3 | 1, 1, 2, 3, 4, 5, 6, 7, 8})
		encoded, _ := proto.Marshal(routes)
		for name, text := range map[string]string{
			"installation": "first\n",
			"rules.json":   `{"own":[{"destination":"10.1.0.11@tcp1","routers":"10.1.0.1@tcp1","job":"7","expires":"2100-01-01T00:00:00Z"}]}`,
			"share.json":   fmt.Sprintf(`{"received":%q,"share":%q}`, time.Now().Format(time.RFC3339), base64.StdEncoding.EncodeToString(encoded)),
		} {
			if err := os.WriteFile(filepath.Join(r.config.StateDir, name), []byte(text), 0o600); err != nil {
				r.Fatal(err)
			}
		}
		r.start()
		r.wait(10 * time.Second)
		r.wantTable("r1=0 r2=10")
		if rules := r.server.Rules(); len(rules) > 0 || strings.Contains(r.log.String(), "not usable") {
			r.Errorf("the rules are %v, and the log is:\n%s", rules, &r.log)
		}
		r.receive(withVersion(r.directive(serverSet()), &pb.Version{Installation: "first", Epoch: 1, Term: 4}))
		r.wantProblem("older")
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
			routes := r.desired("r1=0 r2=10")
			spoil(routes)
			r.give(routes)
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
			r.applier.Receive(&pb.ConnectResponse{Pings: orders})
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
		r.applier.Receive(&pb.ConnectResponse{Welcome: &pb.Welcome{}})
		want(all...)
	})
}
