package leader

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// newsDelay is how long news that should not wait may still wait for a snapshot. It gathers the servers' reports into one.
	newsDelay = 250 * time.Millisecond
	// maxRegistration bounds what one agent can make the controller store.
	maxRegistration = 4096
	// Compute nodes return no faster than one core can greet them, or their handshakes would time out and start
	// again. On the largest machines they return faster, so that all are back within a minute.
	handshakesPerSecond = 500
	maxRedial           = 40 * time.Second

	// Registrations are kept in a few values, so that a machine that boots costs a few writes a second.
	// Each value is written whole, so savedPerSecond bounds how many registrations are written.
	agentsPrefix   = "fleet/agents/"
	agentShards    = 32
	savedPerSecond = 2000

	checkpointKey   = "fleet/checkpoint"
	checkpointEvery = time.Minute
	// checkpointSoon stands in for that once an OST has changed its state or its server.
	checkpointSoon = 2 * time.Second
)

// routesView is the routes' part of a snapshot.
type routesView interface {
	overlay(*site.State)
	revision() uint64
}

// telemetryDriver feeds agents' reports to the tracker, and publishes its snapshots.
type telemetryDriver struct {
	env
	tracker *telemetry.Tracker
	metrics *telemetryMetrics
	latest  atomic.Pointer[telemetry.Snapshot]
	routes  routesView
	// observers are given every snapshot, on the loop.
	observers []func(*telemetry.Snapshot)
	// published holds the revisions of the tracker and of the routes that the latest snapshot has.
	published [2]uint64

	unsavedShards        map[uint32]bool
	shardsDue            time.Time
	checkpointed         time.Time
	checkpointedRevision uint64
}

func openTelemetry(ctx context.Context, e env) (*telemetryDriver, error) {
	now := time.Now()
	d := &telemetryDriver{env: e, tracker: telemetry.New(now, e.Site), unsavedShards: map[uint32]bool{}, checkpointed: now}
	if err := d.load(ctx, now); err != nil {
		return nil, err
	}
	d.latest.Store(d.tracker.Snapshot(now, func(*site.State) {}))
	d.metrics = newTelemetryMetrics(e.Metrics, d.snapshot)
	e.Loop.Every(time.Second, d.tick)
	return d, nil
}

// start has snapshots made from now on, with the routes in them, and each of them given to observe on the loop.
func (d *telemetryDriver) start(routes routesView, observe func(*telemetry.Snapshot)) {
	d.routes, d.observers = routes, append(d.observers, observe)
	d.Loop.Post(d.publish) // It comes before any call.
	d.Loop.Every(newsDelay, func(now time.Time) {
		if d.tracker.SnapshotDue(now) {
			d.publish(now)
		} else {
			d.refresh(now)
		}
	})
}

func (d *telemetryDriver) publish(now time.Time) {
	d.published = [2]uint64{d.tracker.Revision(), d.routes.revision()}
	d.latest.Store(d.tracker.Snapshot(now, d.routes.overlay))
	for _, observe := range d.observers {
		observe(d.snapshot())
	}
}

// refresh makes a snapshot ahead of its time if the last has an OST or a router wrong. Call it on the loop.
func (d *telemetryDriver) refresh(now time.Time) {
	if d.published != [2]uint64{d.tracker.Revision(), d.routes.revision()} {
		d.publish(now)
	}
}

// snapshot returns the latest. Any goroutine may call it.
func (d *telemetryDriver) snapshot() *telemetry.Snapshot { return d.latest.Load() }

// measured returns the machine as the counters show it. Any goroutine may call it, and may change the result.
func (d *telemetryDriver) measured() *site.State { return d.snapshot().State.Clone() }

// redialTime is how long a client's agent may wait before it connects again.
func (d *telemetryDriver) redialTime() time.Duration {
	return min(time.Duration(len(d.Site.Nodes)/handshakesPerSecond)*time.Second, maxRedial)
}

func (d *telemetryDriver) register(now time.Time, registration *pb.Registration) (*pb.Welcome, error) {
	if size := proto.Size(registration); size > maxRegistration {
		return nil, fmt.Errorf("the registration has %d bytes, over the limit of %d", size, maxRegistration)
	}
	n, changed, err := d.tracker.Register(now, registrationFromProto(registration))
	if err != nil {
		return nil, err
	}
	if changed {
		d.unsavedShards[shardOf(n.Name)] = true
	}
	welcome := &pb.Welcome{Site: d.Site.Name, Role: string(n.Role), Coordinates: n.Coordinates, Warnings: n.Warnings}
	if n.Role == site.RoleCompute {
		welcome.RedialSeconds = uint32(d.redialTime().Seconds())
	}
	return welcome, nil
}

func (d *telemetryDriver) report(now time.Time, node string, report *pb.Report) error {
	err := d.tracker.Report(now, node, reportFromProto(report))
	d.metrics.reported(err)
	return err
}

func (d *telemetryDriver) disconnect(now time.Time, node string) { d.tracker.Disconnect(now, node) }

func (d *telemetryDriver) tick(now time.Time) {
	ready := d.tracker.Tick(now)
	for node, filesystems := range ready.Surveys {
		d.Loop.Send(node, &pb.ConnectResponse{Duties: &pb.Duties{SurveyFilesystems: filesystems, TimeOsts: d.tracker.Times(node)}})
	}
	for _, line := range ready.Log {
		d.Log.Info(line)
	}
	if len(d.unsavedShards) > 0 && !now.Before(d.shardsDue) {
		d.saveRegistrations(now)
	}
	if age := now.Sub(d.checkpointed); age > checkpointEvery || age > checkpointSoon && d.tracker.Revision() != d.checkpointedRevision {
		d.checkpointed, d.checkpointedRevision = now, d.tracker.Revision()
		saved := d.tracker.Checkpoint(now)
		d.writeLater(Background, nil, func() []store.Change { return []store.Change{{Key: checkpointKey, Value: must(json.Marshal(saved))}} })
	}
}

// must is for marshalling values that came from the wire, or were checked for it.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func shardOf(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) % agentShards }

func (d *telemetryDriver) saveRegistrations(now time.Time) {
	members := map[uint32][]*telemetry.Node{}
	d.shardsDue = now
	for n := range d.tracker.Nodes() {
		if shard := shardOf(n.Name); d.unsavedShards[shard] {
			members[shard], d.shardsDue = append(members[shard], n), d.shardsDue.Add(time.Second/savedPerSecond)
		}
	}
	clear(d.unsavedShards)
	for shard, nodes := range members {
		d.writeLater(Background, nil, func() []store.Change {
			var value bytes.Buffer
			for _, n := range nodes {
				must(protodelim.MarshalTo(&value, registrationToProto(n.Registration)))
			}
			return []store.Change{{Key: fmt.Sprintf("%s%02d", agentsPrefix, shard), Value: value.Bytes()}}
		})
	}
}

// load reads the registrations and the checkpoint that an earlier leader stored.
func (d *telemetryDriver) load(ctx context.Context, now time.Time) error {
	shards, err := d.Store.List(ctx, agentsPrefix)
	if err != nil {
		return err
	}
	for key, shard := range shards {
		for reader := bytes.NewReader(shard); reader.Len() > 0; {
			registration := &pb.Registration{}
			if err := protodelim.UnmarshalFrom(reader, registration); err != nil {
				return fmt.Errorf("stored %s: %w", key, err)
			}
			_, _ = d.tracker.Remember(registrationFromProto(registration)) // A node that is no longer in the site is dropped.
		}
	}
	text, err := d.Store.Get(ctx, checkpointKey)
	if err != nil || text == nil {
		return err
	}
	var saved telemetry.Checkpoint
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("stored %s: %w", checkpointKey, err)
	}
	d.tracker.Restore(now, &saved)
	return nil
}
