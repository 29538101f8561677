package leader

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Reports are never stored. The next leader gets the agents' registrations, and a checkpoint of loads and faults.
const (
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

// save writes the registrations that have changed and the checkpoint, if either is due.
func (d *telemetryDriver) save(now time.Time) {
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

// saveRegistrations writes each shard that has changed, and puts off the next time by as much as that cost.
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
