package export_test

import (
	"strings"
	"testing"

	"ostler.example/ostler/internal/route/export"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

func TestASiteWithoutNIDsGetsGuessesAndANote(t *testing.T) {
	s := sitetest.Small()
	for id := range s.Nodes {
		s.Nodes[id].NIDs = nil
	}
	for _, tt := range []struct{ node, clientNet, want string }{
		{"nid001", "", "--net o2ib1 --gateway 10@gni --hop 1 --priority 0"},
		{"nid001", "tcp2", "--net o2ib1 --gateway nid010@tcp2 --hop 1 --priority 0"},
		{"oss1", "", "--dst '[0-9,11-19,21-31]@gni' --rte '10@gni'"},
	} {
		config, err := export.ForNode(site.NewState(s), s.Routes, tt.node, tt.clientNet)
		if err != nil {
			t.Fatal(err)
		}
		if got := config.Commands(); !strings.Contains(got, tt.want) || !strings.Contains(got, "# Note: the site lacks NIDs") {
			t.Errorf("%s on %q lacks %q or the note:\n%s", tt.node, tt.clientNet, tt.want, got)
		}
	}
	if _, err := export.ForNode(site.NewState(s), s.Routes, "oss1", "tcp"); err == nil || !strings.Contains(err.Error(), "nids section") {
		t.Errorf("rules for host names give %v, want a request for NIDs", err)
	}
}

func TestAServerThatCannotFollowIsRefused(t *testing.T) {
	s := sitetest.Small()
	s.ServerVersion = "2.12.9"
	if _, err := export.ForNode(site.NewState(s), s.Routes, "oss1", ""); err == nil || !strings.Contains(err.Error(), "UDSP rules came with 2.15") {
		t.Errorf("got %v, want a refusal that names UDSP", err)
	}
}
