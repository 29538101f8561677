package controller

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// chunkSize keeps each message of a streamed file well under gRPC's 4 MiB.
const chunkSize = 512 << 10

// adminService is the AdminService of one term.
type adminService struct {
	pb.UnimplementedAdminServiceServer
	db      *store.DB
	kv      store.KV
	endTerm func()
	current *parsedSite // It is nil if there is no site yet.
	log     *slog.Logger
	view    func() *site.State

	// recording is held while record is changed and stored.
	recording sync.Mutex
	record    siteRecord

	// marshalling guards files, which is the site as it was last written out, with the table routes.
	marshalling sync.Mutex
	routes      *site.Table
	files       sitefile.Bundle
}

// GetSnapshot implements pb.AdminServiceServer.
func (a *adminService) GetSnapshot(_ *pb.GetSnapshotRequest, stream pb.AdminService_GetSnapshotServer) error {
	if a.current == nil {
		return status.Error(codes.FailedPrecondition, "the controller has no site yet; give it one with `ostler site apply`")
	}
	files, state, err := a.snapshot()
	if err != nil {
		return status.Errorf(codes.Internal, "writing the snapshot: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for chunk := range slices.Chunk(files[name], chunkSize) {
			if err := stream.Send(&pb.GetSnapshotResponse{Site: &pb.FileChunk{Name: name, Data: chunk}}); err != nil {
				return err
			}
		}
	}
	for chunk := range slices.Chunk(state, chunkSize) {
		if err := stream.Send(&pb.GetSnapshotResponse{State: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// snapshot serves one caller at a time, so that any number of them cost one core.
func (a *adminService) snapshot() (files sitefile.Bundle, state []byte, err error) {
	a.marshalling.Lock()
	defer a.marshalling.Unlock()
	view := a.view()
	if view.Routes != a.routes {
		routed := *view.Site
		routed.Routes = view.Routes
		files, err = sitefile.Marshal(&routed)
		if err != nil {
			return nil, nil, err
		}
		a.routes, a.files = view.Routes, files
	}
	state, err = sitefile.MarshalState(view)
	return a.files, state, err
}

// ApplySite implements pb.AdminServiceServer.
func (a *adminService) ApplySite(stream pb.AdminService_ApplySiteServer) error {
	var first *pb.ApplySiteRequest
	files := sitefile.Bundle{}
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if first == nil {
			first = request
		}
		if chunk := request.GetSite(); chunk != nil {
			files[chunk.GetName()] = append(files[chunk.GetName()], chunk.GetData()...)
		}
	}
	next, err := parseSite(files)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "%v", err)
	}
	response := &pb.ApplySiteResponse{Changes: []string{"the first site, " + next.site.Name}}
	if a.current != nil {
		response.PreviousDigest, response.Changes = a.current.digest, sitefile.Diff(a.current.site, next.site)
	}
	if first.GetDryRun() || next.digest == response.PreviousDigest {
		return stream.SendAndClose(response)
	}
	if expected := first.GetExpectedDigest(); expected != "" && expected != response.PreviousDigest {
		return status.Error(codes.Aborted, "the controller's site has changed since the differences were shown; look at them again")
	}
	ctx := stream.Context()
	err = a.changeRecord(func(record siteRecord) (siteRecord, error) {
		record = record.applied(next, auth.Caller(ctx).String(), response.Changes)
		return record, a.kv.Apply(ctx, next.storedAs(siteFilesKey), record.change())
	})
	if err != nil {
		return err
	}
	response.Applied = true
	return stream.SendAndClose(response)
}

// changeRecord lets one caller at a time store a new record, and ends the term if the site has changed.
// Even a write that fails may have happened, and only a new term finds that out.
func (a *adminService) changeRecord(write func(siteRecord) (siteRecord, error)) error {
	a.recording.Lock()
	defer a.recording.Unlock()
	next, err := write(a.record)
	if err != nil || next.Digest != a.record.Digest {
		a.endTerm()
	}
	if err != nil {
		return status.Errorf(codes.Unavailable, "storing the site: %v", err)
	}
	a.record = next
	return nil
}

// Backup implements pb.AdminServiceServer.
func (a *adminService) Backup(_ *pb.BackupRequest, stream pb.AdminService_BackupServer) error {
	w := bufio.NewWriterSize(backupWriter{stream}, chunkSize)
	if err := a.db.Backup(stream.Context(), w); err != nil {
		return status.Errorf(codes.Unavailable, "making the backup: %v", err)
	}
	return w.Flush()
}

type backupWriter struct{ stream pb.AdminService_BackupServer }

func (w backupWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := w.stream.Send(&pb.BackupResponse{Data: bytes.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
