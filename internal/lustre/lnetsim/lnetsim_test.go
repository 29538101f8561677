package lnetsim_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/internal/lustre/lnetsim"
)

func names(nodes []*lnetsim.Node) string {
	var text []string
	for _, node := range nodes {
		text = append(text, node.Name)
	}
	return strings.Join(text, " ")
}

func TestRulesAndPreferencesComeApart(t *testing.T) {
	const (
		prefer2 = "lnetctl udsp add --dst 10.1.0.11@tcp1 --rte 10.1.0.2@tcp1"
		drop2   = "lnetctl route del --net tcp1 --gateway 10.0.0.2@tcp"
		add2    = "lnetctl route add --net tcp1 --gateway 10.0.0.2@tcp --hop 1 --priority 10"
		delete0 = "lnetctl udsp del --idx 0"
	)
	for name, tt := range map[string]struct {
		commands []string
		want     string
	}{
		"a rule beats priority":                     {[]string{prefer2}, "router2"},
		"priority decides among a rule's routers":   {[]string{"lnetctl udsp add --dst 10.1.0.11@tcp1 --rte 10.1.0.[1-2]@tcp1"}, "router1"},
		"only a primary NID counts":                 {[]string{"lnetctl udsp add --dst 10.1.0.11@tcp1 --rte 10.0.0.2@tcp"}, "router1"},
		"a later route is not preferred":            {[]string{drop2, prefer2, add2}, "router1"},
		"a route that comes back is preferred":      {[]string{prefer2, drop2, add2}, "router2"},
		"a deleted rule is forgotten":               {[]string{prefer2, delete0}, "router1"},
		"but not while its router has no route":     {[]string{prefer2, drop2, delete0, add2}, "router2"},
		"a deletion wipes another rule's effect":    {[]string{prefer2, "lnetctl udsp add --dst 10.1.0.*@tcp1 --rte 10.1.0.1@tcp1", "lnetctl udsp del --idx 1"}, "router1"},
		"adding any rule applies all of them again": {[]string{drop2, prefer2, add2, "lnetctl udsp add --dst 1@gni --rte 2@gni"}, "router2"},
	} {
		l := newLab("2.17.0")
		for _, command := range tt.commands {
			if output := run(t, l.server, command); output.Exit != 0 {
				t.Fatalf("%s: %s: %s", name, command, output.Stderr)
			}
		}
		if got := names(l.Carriers(l.client, l.server)); got != tt.want {
			t.Errorf("%s: the data goes through %q, want %q", name, got, tt.want)
		}
	}
}

// Each pair is what the real tool of 2.17.0 was given and what it showed.
func TestGarblesListsAsTheRealToolDoes(t *testing.T) {
	for typed, shown := range map[string]string{
		"10.1.0.[1,2]":             "10.1.0.1.2",
		"10.1.0.[8,11,20-22]":      "10.1.0.8.11.20-22]",
		"10.1.0.[8-9,11,20-22]":    "10.1.0.[8-9,11.20-22]",
		"10.1.0.[8-9,11]":          "10.1.0.[8-9,11]",
		"10.1.0.[8-9,11-12,20-22]": "10.1.0.[8-9,11-12,20-22]",
		"10.1.[0-1].[3-11/4]":      "10.1.[0-1].[3-11/4]",
		"10.1.0.*":                 "10.1.0.[0-255]",
	} {
		l := newLab("2.17.0")
		run(t, l.server, "lnetctl udsp add --rte 10.1.0.2@tcp1 --dst "+typed+"@tcp1")
		if got := string(run(t, l.server, "lnetctl udsp show").Stdout); !strings.Contains(got, "dst: "+shown+"@tcp1\n") {
			t.Errorf("%s is shown in\n%swant %s", typed, got, shown)
		}
	}
}

func TestABlackHoleLooksWellAndPassesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLab("2.17.0")
		if output := run(t, l.client, "lnetctl ping 10.0.0.10@tcp"); output.Exit != 0 {
			t.Fatalf("a ping through a sound router failed: %s", output.Stdout)
		}
		l.router1.SetBlackHole(true)
		time.Sleep(time.Hour)
		route := l.client.Routes()[0]
		own, through := run(t, l.client, "lnetctl ping 10.1.0.1@tcp1").Exit, run(t, l.client, "lnetctl ping 10.0.0.10@tcp").Exit
		if !route.Up || l.Works(route) || own != 0 || through == 0 {
			t.Errorf("up %t, works %t, exit of a ping to it %d and through it %d", route.Up, l.Works(route), own, through)
		}
	})
}

func TestAnOldClientPicksTheRouterForItsWrites(t *testing.T) {
	l := newLab("2.12.9")
	l.prioritise(l.server, 10, 0)
	if read, written := names(l.Carriers(l.client, l.server)), names(l.WriteCarriers(l.client, l.server)); read != "router2" || written != "router1" {
		t.Errorf("reads go through %s and writes through %s, want router2 and router1", read, written)
	}
}
