package resource_test

import (
	"maps"
	"slices"
	"testing"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// FuzzParseTable checks that whatever an agent sends is either refused, or a table that can be written again.
func FuzzParseTable(f *testing.F) {
	whole := resource.Table{"o2ib1": {{Router: 0, Priority: 0}, {Router: 299, Priority: 300}}, "tcp": {}}.Bytes()
	for length := range len(whole) + 1 {
		f.Add(whole[:length])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := resource.ParseTable(data, 300)
		if err != nil {
			return
		}
		again, err := resource.ParseTable(table.Bytes(), 300)
		if err != nil || !maps.EqualFunc(table, again, slices.Equal) {
			t.Errorf("%v is read back as %v, %v", table, again, err)
		}
	})
}

// client has routers 0 and 1 of a net of three.
func client() resource.Set {
	return resource.Set{
		Routers: &resource.Routers{
			NIDs: [][]string{{"1@gni"}, {"2@gni"}, {"3@gni"}},
			Nets: []site.Net{{Name: "o2ib0", Routers: []site.RouterID{0, 1, 2}, Managed: true}},
		},
		Health: &resource.Health{},
		Plan:   &resource.Plan{Apply: true, Standby: 100, ClientNet: "gni", Held: resource.Table{"o2ib": {{Router: 0}, {Router: 1, Priority: 1}}}},
		Orders: &resource.Orders{},
	}
}

func TestAClientWorksOutItsOwnRoutes(t *testing.T) {
	type outages = map[site.RouterID]resource.Outage
	list := func(numbers ...int) (l route.List) {
		for pair := range slices.Chunk(numbers, 2) {
			l = l.With(site.RouterID(pair[0]), pair[1])
		}
		return l
	}
	for name, tt := range map[string]struct {
		change func(resource.Set)
		want   route.List
		remove []site.RouterID
	}{
		"all is well":           {func(resource.Set) {}, list(0, 0, 1, 1), nil},
		"its router is down":    {func(s resource.Set) { s.Health.Out = outages{0: {}} }, list(1, 1, 0, 300), nil},
		"both are out":          {func(s resource.Set) { s.Health.Out = outages{0: {}, 1: {Suspect: true}} }, list(2, 100, 1, 200, 0, 300), nil},
		"its router is drained": {func(s resource.Set) { s.Health.Out = outages{0: {Stage: resource.RemovedOnClients}} }, list(1, 1), []site.RouterID{0}},
		"a new plan waits":      {func(s resource.Set) { s.Plan.Next = resource.Table{"o2ib": list(2, 0)} }, list(0, 0, 1, 1, 2, 100), nil},
		"it is lent a router":   {func(s resource.Set) { s.Orders.Loans = []resource.Loan{{Routers: []site.RouterID{2}}} }, list(0, 0, 1, 1, 2, 100), nil},
		"it trims":              {func(s resource.Set) { s.Orders.Trim = true }, list(0, 0, 1, 1), []site.RouterID{2}},
		"it cannot add a route": {func(s resource.Set) { s.Orders.Trim, s.Routers.NIDs[1] = true, nil }, list(0, 0), nil},
	} {
		set := client()
		tt.change(set)
		nets, _ := set.DesiredRoutes()
		if len(nets) != 1 || !slices.Equal(nets[0].Routes, tt.want) || !slices.Equal(nets[0].Remove, tt.remove) {
			t.Errorf("%s: got %+v, want the routes %v and the removal of %v", name, nets, tt.want, tt.remove)
		}
	}
}

func TestAClientThatHasFailedOverReportsNoRoutes(t *testing.T) {
	set := client()
	set.Health.Out = map[site.RouterID]resource.Outage{0: {}}
	if differences, _ := set.Compare(set.Plan.Held); len(differences) != 1 {
		t.Errorf("before the failover it reports %v, want its real routes", differences)
	}
	nets, _ := set.DesiredRoutes()
	if differences, surplus := set.Compare(resource.Table{"o2ib": nets[0].Routes}); len(differences) > 0 || surplus {
		t.Errorf("after it, it reports %v and a surplus: %t", differences, surplus)
	}
}
