package controller

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// siteOffer is the --site file with which a replica started. The leader considers it once, right after that start.
type siteOffer struct {
	*parsedSite
	// replica is the replica's address, or empty for a controller that has no replicas.
	replica string
	path    string
}

// readOffer returns nil if there is no --site.
func readOffer(path string) (*siteOffer, error) {
	if path == "" {
		return nil, nil
	}
	files, err := sitefile.ReadBundle(path)
	if err != nil {
		return nil, err
	}
	parsed, err := parseSite(files)
	if err != nil {
		// Load's error is the better one, since it names the files by their paths.
		if _, better := sitefile.Load(path); better != nil {
			return nil, better
		}
		return nil, err
	}
	return &siteOffer{parsedSite: parsed, path: path}, nil
}

// consider notes the offer in the stored record, and makes it the site if it is new. It returns the record.
func (o *siteOffer) consider(ctx context.Context, kv store.KV, record siteRecord, log *slog.Logger) (siteRecord, error) {
	// An ordinary restart writes nothing.
	kept, err := kv.Get(ctx, startedPrefix+o.digest)
	if err != nil || kept != nil && record.Started[o.replica] == o.digest {
		return record, err
	}
	changes := []store.Change{o.storedAs(startedPrefix + o.digest)}
	take, err := o.isNew(ctx, kv, record)
	if err != nil {
		return record, err
	}
	next := record
	next.Started = map[string]string{}
	maps.Copy(next.Started, record.Started)
	next.Started[o.replica] = o.digest
	if take {
		next.Taken = o.digest
	}
	switch {
	case record.Digest == o.digest:
	case take:
		var differences []string
		// A stored site that cannot be read must not keep a good file out.
		if old, err := loadSite(ctx, kv, siteFilesKey); err == nil {
			differences = sitefile.Diff(old.site, o.site)
		}
		next = next.applied(o.parsedSite, "--site "+o.path, differences)
		changes = append(changes, store.Change{Key: siteFilesKey, Value: changes[0].Value})
	default:
		log.Info("keeping the stored site, which is newer than --site; `ostler site apply` replaces it", "file", o.path, "replica", o.replica)
	}
	for _, digest := range []string{record.Started[o.replica], record.Taken} {
		if digest != "" && digest != next.Taken && !slices.Contains(slices.Collect(maps.Values(next.Started)), digest) {
			changes = append(changes, store.Change{Key: startedPrefix + digest})
		}
	}
	return next, kv.Apply(ctx, append(changes, next.change())...)
}

// isNew reports whether somebody has changed the machine that the file describes, and no replica has brought
// that change in yet. Any other file must not undo a later `site apply`, or a newer file of another replica.
func (o *siteOffer) isNew(ctx context.Context, kv store.KV, record siteRecord) (bool, error) {
	last, known := record.Started[o.replica]
	earlier := []string{last, record.Taken}
	switch {
	case last == o.digest:
		return false, nil
	case known && last == record.Digest && last == record.Taken:
		return true, nil // The site is this replica's last file, so nothing can be undone.
	case !known:
		earlier = append(slices.Collect(maps.Values(record.Started)), record.Taken)
	}
	for _, digest := range earlier {
		if same, err := o.describesSame(ctx, kv, record, digest); same || err != nil {
			return false, err
		}
	}
	return true, nil
}

// describesSame reports whether an earlier file differs from the offer only in comments, order or spelling.
func (o *siteOffer) describesSame(ctx context.Context, kv store.KV, record siteRecord, digest string) (bool, error) {
	if digest == o.digest || digest == "" {
		return digest != "", nil
	}
	key := startedPrefix + digest
	if digest == record.Digest {
		key = siteFilesKey
	}
	packed, err := kv.Get(ctx, key)
	if err != nil {
		return false, err
	}
	if packed == nil {
		// The first release stored only digests. In doubt an applied site is kept, since it may exist nowhere else.
		return record.Digest != record.Taken, nil
	}
	earlier, err := unpackSite(packed)
	return err == nil && len(sitefile.Diff(earlier.site, o.site)) == 0, nil
}

// sendOffer gives this replica's --site file to the leader that it follows, unless a leader has already had it.
func (r *replica) sendOffer(ctx context.Context, conn *grpc.ClientConn) {
	for failures := 0; ; failures++ {
		offer := r.offer.Load()
		if offer == nil {
			return
		}
		err := offer.send(ctx, conn)
		if err == nil {
			r.offer.Store(nil)
		}
		// A leader of an earlier release lacks the call, so the offer waits for the next leader.
		if err == nil || status.Code(err) == codes.Unimplemented {
			return
		}
		if status.Code(err) == codes.InvalidArgument {
			r.log.Warn("the leader cannot read this replica's --site", "error", err)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(transport.Backoff(failures)):
		}
	}
}

func (o *siteOffer) send(ctx context.Context, conn *grpc.ClientConn) error {
	stream, err := pb.NewPeerServiceClient(conn).OfferSite(ctx)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(o.storedAs("").Value, chunkSize) {
		if stream.Send(&pb.OfferSiteRequest{Replica: o.replica, Path: o.path, Files: chunk}) != nil {
			break // CloseAndRecv has the reason.
		}
	}
	_, err = stream.CloseAndRecv()
	return err
}

// receiveOffer is the leader's side of send.
func (a *adminService) receiveOffer(stream pb.PeerService_OfferSiteServer) error {
	var offer siteOffer
	var packed []byte
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		offer.replica, offer.path, packed = request.GetReplica(), request.GetPath(), append(packed, request.GetFiles()...)
	}
	var err error
	offer.parsedSite, err = unpackSite(packed)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "%v", err)
	}
	err = a.changeRecord(func(record siteRecord) (siteRecord, error) {
		return offer.consider(stream.Context(), a.kv, record, a.log)
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&pb.OfferSiteResponse{})
}
