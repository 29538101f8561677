package controller

import (
	"strings"
	"testing"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site/sitefile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestWhichSiteFileIsNews(t *testing.T) {
	// Replica a has brought in the file "new"; b last led with "old".
	record := siteRecord{Started: map[string]string{"a": "new", "b": "old"}, Taken: "new"}
	for name, tt := range map[string]struct {
		replica, file string
		want          bool
	}{
		"a restart":                           {"a", "new", false},
		"a replica that is not yet updated":   {"b", "old", false},
		"a replica that catches up":           {"b", "new", false},
		"a first lead with the newest file":   {"c", "new", false},
		"a first lead with an earlier file":   {"c", "old", false},
		"a first lead with a file of its own": {"c", "newer", true},
		"an edit":                             {"a", "newer", true},
		"an edit that is undone":              {"a", "old", true},
	} {
		if got := record.takes(tt.replica, tt.file); got != tt.want {
			t.Errorf("%s: takes(%q, %q) = %t, want %t", name, tt.replica, tt.file, got, tt.want)
		}
	}
}

// Whatever is stored may name nodes, routers and file systems that the next site lacks.
func TestAnyValidSiteCanFollowAnother(t *testing.T) {
	ctx, config := t.Context(), Config{DataDir: t.TempDir()}
	got(Restore(ctx, config, fixture(store.Format), false))(t)
	conn := runInProcess(t, config)
	for _, path := range []string{"preset:fat-tree", "preset:red-storm", "../examples/small/site.yaml"} {
		stream := got(pb.NewAdminServiceClient(conn).ApplySite(ctx))(t)
		for name, data := range got(sitefile.ReadBundle(path))(t) {
			got(0, stream.Send(&pb.ApplySiteRequest{Site: &pb.FileChunk{Name: name, Data: data}}))(t)
		}
		applied := got(stream.CloseAndRecv())(t)
		status := got(pb.NewStatusServiceClient(conn).GetStatus(ctx, &pb.GetStatusRequest{}))(t)
		if !applied.GetApplied() || len(applied.GetChanges()) == 0 || !strings.Contains(path, status.GetSite()) {
			t.Errorf("after %s the site is %s; the answer was %v", path, status.GetSite(), applied)
		}
	}
}
