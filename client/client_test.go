package client_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/client"
	"ostler.example/ostler/internal/launch/remote/remotetest"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) (*remotetest.Service, *client.Client) {
	service := remotetest.Start(t)
	c, err := client.New(client.Config{Controllers: service.Client.Controllers, Insecure: true})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return service, c
}

func request(ranks uint32) *ostlerv1.AdviseRequest {
	return &ostlerv1.AdviseRequest{JobId: "42", Spec: &ostlerv1.JobSpec{Filesystem: "scratch", Nodes: "n1", RanksPerNode: ranks, BytesPerRank: 1}}
}

// outage makes the service unavailable for a few calls.
func outage(service *remotetest.Service, meanwhile func()) {
	var calls atomic.Int32
	service.Fail(func(context.Context) error {
		if calls.Add(1) == 3 {
			meanwhile()
			service.Fail(nil)
		}
		return status.Error(codes.Unavailable, "no leader")
	})
}

func TestAdviseOutlastsAnOutageAndTheMessageLimit(t *testing.T) {
	service, c := connect(t)
	outage(service, func() {})
	advice, err := c.Advise(t.Context(), request(300_000))
	must(t, err)
	if len(advice.Files) != 300_000 || advice.Files[299_999].Rank != 299_999 {
		t.Errorf("got %d files, want 300000 in order", len(advice.Files))
	}
}

func TestAdviseGivesUp(t *testing.T) {
	service, c := connect(t)
	if _, err := c.Advise(t.Context(), &ostlerv1.AdviseRequest{}); status.Code(err) != codes.InvalidArgument || len(service.Calls()) != 1 {
		t.Errorf("a bad request: %v after %v, want InvalidArgument after one call", err, service.Calls())
	}
	service.Fail(func(context.Context) error { return status.Error(codes.Unavailable, "no leader") })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := c.Advise(ctx, request(1)); err == nil {
		t.Error("Advise succeeded without a leader")
	}
}

func TestWatchResumesAndEndsWithTheJob(t *testing.T) {
	service, c := connect(t)
	_, err := c.Advise(t.Context(), request(1))
	must(t, err)
	var versions []uint64
	for advice, err := range c.Watch(t.Context(), "42", 0) {
		must(t, err)
		if versions = append(versions, advice.Summary.Version); len(versions) == 1 {
			outage(service, service.Push)
		} else {
			must(t, c.Release(t.Context(), "42"))
		}
	}
	if !slices.Equal(versions, []uint64{1, 2}) {
		t.Errorf("got versions %v, want 1 and 2", versions)
	}
	var last error
	for _, last = range c.Watch(t.Context(), "43", 0) {
	}
	if status.Code(last) != codes.NotFound {
		t.Errorf("watching an unknown job ended with %v, want NotFound", last)
	}
}

func TestCreateReportsAndCleans(t *testing.T) {
	service, c := connect(t)
	lustre := layouttest.Install(t)
	must(t, lustre.Refuse(102, unix.ENOSPC))
	advice, err := c.Advise(t.Context(), request(3))
	must(t, err)
	if _, err := c.Create(t.Context(), advice, client.Files{Template: lustre.Dir + "/f{rank}"}); !errors.Is(err, client.ErrNotLustre) {
		t.Errorf("Create elsewhere = %v, want ErrNotLustre", err)
	}
	created, err := c.Create(t.Context(), advice, client.Files{Template: lustre.Path("d{dump}/f{rank}"), Dump: 7})
	must(t, err)
	if created.Total != 3 || created.AsPlanned != 2 || !slices.Equal(created.RefusedOSTs, []int{102}) {
		t.Errorf("created: %s", created)
	}
	if reports := service.Reports(); len(reports) != 1 || reports[0].AsPlanned != 2 || reports[0].Deviations[0].Rank != 2 || reports[0].RefusedOsts[0] != 102 {
		t.Errorf("the controller was told %v", reports)
	}
	must(t, os.WriteFile(lustre.Path("d7/f1"), []byte("data"), 0o666))
	if removed, err := created.Clean(t.Context()); removed != 2 || err != nil {
		t.Errorf("Clean = %d, %v, want 2 files", removed, err)
	}
}
