package controller

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/site/sitefile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Each step starts a replica with a file, or applies one. A file is a site's name, with "#" if it has a comment too.
func TestWhichSiteHoldsAfterEachStart(t *testing.T) {
	file := func(name string) *parsedSite {
		files := got(sitefile.ReadBundle("../examples/small/site.yaml"))(t)
		files["site.yaml"] = bytes.Replace(files["site.yaml"], []byte("name: small"), []byte("name: "+strings.Replace(name, "#", " # a comment", 1)), 1)
		return got(parseSite(files))(t)
	}
	for name, tt := range map[string]struct{ steps, want string }{
		"a restart":                          {"a=one apply=two a=one", "two"},
		"a comment":                          {"a=one apply=two a=one#", "two"},
		"a comment that comes and goes":      {"a=one apply=two a=one# a=one", "two"},
		"an edit":                            {"a=one apply=two a=three", "three"},
		"an edit that is undone":             {"a=one a=two a=one", "one"},
		"a replica that is not yet updated":  {"a=one b=one a=two b=one", "two"},
		"a comment on such a replica":        {"a=one b=one a=two b=one#", "two"},
		"a replica that catches up":          {"a=one b=one a=two apply=three b=two#", "three"},
		"one that catches up after a return": {"a=one b=one a=two apply=one b=two", "one"},
		"a new replica with an earlier file": {"a=one b=one a=two c=one#", "two"},
		"a new replica with its own file":    {"a=one b=two", "two"},
		"a file that is put back":            {"a=one b=one a=two b=two b=one a=one", "one"},
		"one put back during a roll-out":     {"a=one b=one a=two b=one a=one", "one"},
		"a comment after an upgrade":         {"a=one apply=two upgrade= a=one#", "two"},
		"an edit after an upgrade":           {"a=one apply=two upgrade= a=one a=three", "three"},
		"an edit with an upgrade":            {"a=one upgrade= a=two", "two"},
	} {
		ctx, kv := t.Context(), &storetest.Memory{}
		for step := range strings.FieldsSeq(tt.steps) {
			record := got(readSiteRecord(ctx, kv))(t)
			switch who, what, _ := strings.Cut(step, "="); who {
			case "apply":
				got(0, kv.Apply(ctx, file(what).storedAs(siteFilesKey), record.applied(file(what), "", nil).change()))(t)
			case "upgrade":
				for key := range got(kv.List(ctx, startedPrefix))(t) {
					got(0, kv.Apply(ctx, store.Change{Key: key}))(t)
				}
			default:
				got((&siteOffer{file(what), who, what}).consider(ctx, kv, record, slog.New(slog.DiscardHandler)))(t)
			}
		}
		if holds := got(loadSite(ctx, kv, siteFilesKey))(t).site.Name; holds != tt.want {
			t.Errorf("%s: after %s the site is %s, want %s", name, tt.steps, holds, tt.want)
		}
		record := got(readSiteRecord(ctx, kv))(t)
		for key := range got(kv.List(ctx, startedPrefix))(t) {
			if !bytes.Contains(record.change().Value, []byte(strings.TrimPrefix(key, startedPrefix))) {
				t.Errorf("%s: a file is kept that the record does not mention", name)
			}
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
