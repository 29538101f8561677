package leader

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// maxRegistration bounds what one agent can make the controller store.
	maxRegistration = 4096
	// Compute nodes return no faster than one core can greet them. Greeting 28,083 takes the leader 45 s of CPU, and all
	// at once they can starve it until it loses its lease. The largest machines return faster, to be back within a minute.
	handshakesPerSecond = 500
	maxRedial           = 40 * time.Second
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

	// These say what telemetry_stored.go has yet to write, and when.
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

// report gives an agent's report to the tracker, from where it goes into the next snapshot.
func (d *telemetryDriver) report(now time.Time, node string, report *pb.Report) error {
	err := d.tracker.Report(now, node, reportFromProto(report))
	d.metrics.reported(err)
	return err
}

// start has snapshots made from now on, with the routes in them, and each of them given to observe on the loop.
func (d *telemetryDriver) start(routes routesView, observe func(*telemetry.Snapshot)) {
	d.routes, d.observers = routes, append(d.observers, observe)
	d.Loop.Post(d.publish) // It comes before any call.
	// Looking only this often gathers the servers' reports into one snapshot, which comes just before the ledger's tick.
	d.Loop.Every(ledger.TickEvery, func(now time.Time) {
		if d.tracker.SnapshotDue(now) {
			d.publish(now)
		} else {
			d.refresh(now)
		}
	})
}

// publish makes a snapshot, and gives it to the ledger and the history.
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

// register admits an agent, and returns what the site says of its node.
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

func (d *telemetryDriver) disconnect(now time.Time, node string) { d.tracker.Disconnect(now, node) }

// tick tells agents of their new duties, and stores what is due.
func (d *telemetryDriver) tick(now time.Time) {
	ready := d.tracker.Tick(now)
	for node, filesystems := range ready.Surveys {
		d.Loop.Send(node, &pb.ConnectResponse{Duties: &pb.Duties{SurveyFilesystems: filesystems, TimeOsts: d.tracker.Times(node)}})
	}
	for _, line := range ready.Log {
		d.Log.Info(line)
	}
	d.save(now)
}
