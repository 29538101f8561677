package routing

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// gatewaysIn counts the shares among directives, and the gateways that they spell out.
func gatewaysIn(outbox []directive) (shares, gateways int) {
	for _, d := range outbox {
		shares += int(one(d.message.GetRoutes() != nil))
		for _, net := range d.message.GetRoutes().GetNets() {
			gateways += len(net.GetGateways())
		}
	}
	return shares, gateways
}

func TestLargeSharesWaitForRoomButAFailoverDoesNot(t *testing.T) {
	s, err := sitefile.Load("preset:blue-waters")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		m, err := Open(t.Context(), Config{Site: s, Store: &storetest.Memory{}})
		if err != nil {
			t.Fatal(err)
		}
		clients := m.clients[:1000]
		for _, n := range clients {
			m.Register(&pb.Registration{Name: n.name, MayApply: true})
		}
		if _, err := m.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * regroupEvery)
		outbox := m.step()
		named := outbox[0].message.GetRoutes()
		if shares, gateways := gatewaysIn(outbox); shares != len(clients) || gateways != 0 {
			t.Fatalf("the first %d shares spell out %d gateways, want only digests for each client", shares, gateways)
		}

		// Each client is taken to hold a share that differs in every net, as after a new plan.
		earlier := &bundle{apply: true}
		for _, net := range clients[0].told.nets {
			earlier.nets = append(earlier.nets, &netShare{net: net.net, routes: net.routes, message: &pb.NetRoutes{Digest: ^net.message.Digest}})
		}
		for _, n := range clients[:900] {
			n.told = earlier
			m.reconsider(n)
		}
		// The rest have agents that have just started.
		for _, n := range clients[900:] {
			m.Report(n.name, &pb.Report{Lacking: &pb.LackingNets{Version: named.GetVersion(), Digests: named.GetNetDigests()}})
		}
		first, gateways := gatewaysIn(m.step())
		if each := gateways / max(first, 1); gateways < windowSize || gateways-each >= windowSize {
			t.Errorf("%d shares of %d gateways in all went out at once, want just enough for %d", first, gateways, windowSize)
		}
		if shares, _ := gatewaysIn(m.step()); shares != 0 {
			t.Errorf("%d more went out before any was accepted", shares)
		}
		clients[0].accepted = clients[0].sent
		if shares, _ := gatewaysIn(m.step()); shares != 1 {
			t.Errorf("%d more went out after one was accepted", shares)
		}

		m.Report(s.Routers[0].Name, &pb.Report{Router: &pb.RouterReport{Forwarding: new(false)}})
		if shares, gateways := gatewaysIn(m.step()); shares != len(clients) || gateways > 16*shares {
			t.Errorf("after a router's loss, %d shares have %d gateways; want the router's nets for each of %d clients", shares, gateways, len(clients))
		}

		last := clients[len(clients)-1]
		stopgap := &pb.RouteStatus{Accepted: &pb.Version{Sequence: last.sent}, Applied: &pb.Version{Sequence: last.sent}}
		behindSince := last.behindSince
		for range 6 {
			time.Sleep(windowPatience + time.Second)
			m.step()
		}
		for _, n := range clients {
			if n.wanted == nil || n.told != n.wanted {
				t.Fatalf("%s still waits for its share behind clients that never answer", n.name)
			}
		}
		if m.Report(last.name, &pb.Report{Routes: stopgap}); last.behind == 0 || last.behindSince != behindSince {
			t.Errorf("having only left the router, a client counts as behind since %v, want %v", last.behindSince, behindSince)
		}
	})
}

func TestADrainWaitsForAShareThatIsHeldBack(t *testing.T) {
	m, err := Open(t.Context(), Config{Site: sitetest.Small(), Store: &storetest.Memory{}})
	if err != nil {
		t.Fatal(err)
	}
	m.started = m.started.Add(-time.Hour) // no absent agent is awaited any more
	// The client's table has no route at all, but the share that it was told last may yet add one.
	n := m.byName["nid032"]
	n.connected, n.enabled, n.MayApply, n.reported, n.real = true, true, true, true, &table{}
	router, _ := m.site.Router("nid042")
	for wanted, waits := range map[*bundle]bool{nil: true, {apply: true}: false} {
		n.wanted = wanted
		if _, _, note := m.drainProgress(router, drainDemoting); strings.Contains(note, n.name) != waits {
			t.Errorf("with a share held back: %t, the drain is %q", waits, note)
		}
	}
}
