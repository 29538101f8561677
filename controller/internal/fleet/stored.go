package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"ostler.example/ostler/controller/internal/store"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// Registrations are kept in a few values, so that a machine that boots costs a few writes a second.
	agentsPrefix = "fleet/agents/"
	agentShards  = 32
	// savedPerSecond bounds the registrations that are written, since each value is written whole.
	savedPerSecond = 2000
	checkpointKey  = "fleet/checkpoint"

	checkpointEvery = time.Minute
	// changeEvery bounds how often changes of OSTs' states bring the checkpoint forward.
	changeEvery = 2 * time.Second
)

// unsaved tracks what the store lacks.
type unsaved struct {
	shards       [agentShards]bool
	restUntil    moment // for shards
	revision     uint64 // in the last checkpoint
	checkpointed moment
}

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % agentShards) }

func (u *unsaved) registration(name string) { u.shards[shardOf(name)] = true }

// Load reads the registrations and the checkpoint that an earlier leader stored.
// Whatever of them is no longer in the site is dropped.
func (f *Fleet) Load(ctx context.Context) error {
	shards, err := f.config.Store.List(ctx, agentsPrefix)
	if err != nil {
		return err
	}
	text, err := f.config.Store.Get(ctx, checkpointKey)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, shard := range shards {
		for reader := bytes.NewReader(shard); reader.Len() > 0; {
			registration := &pb.Registration{}
			if err := protodelim.UnmarshalFrom(reader, registration); err != nil {
				return fmt.Errorf("stored %s: %w", key, err)
			}
			if a, err := f.identify(registration); err == nil && f.agents[registration.GetName()] == nil {
				f.agents[registration.GetName()] = a
				f.learnNIDs(a, registration.GetNids())
			}
		}
	}
	f.unsaved.checkpointed = f.now()
	if text == nil {
		return nil
	}
	var saved checkpoint
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("stored %s: %w", checkpointKey, err)
	}
	f.restore(&saved)
	return nil
}

func (f *Fleet) save(ctx context.Context) error {
	return errors.Join(f.saveAgents(ctx), f.saveCheckpoint(ctx))
}

func (f *Fleet) saveAgents(ctx context.Context) error {
	f.mu.Lock()
	due := f.unsaved.shards
	if !slices.Contains(due[:], true) || f.now() < f.unsaved.restUntil {
		f.mu.Unlock()
		return nil
	}
	clear(f.unsaved.shards[:])
	f.unsaved.restUntil = f.now()
	var members [agentShards][]*pb.Registration
	for name, a := range f.agents {
		if shard := shardOf(name); due[shard] {
			members[shard] = append(members[shard], a.registration)
			f.unsaved.restUntil += moment(time.Second / savedPerSecond)
		}
	}
	f.mu.Unlock()

	var changes []store.Change
	for shard, registrations := range members {
		if !due[shard] {
			continue
		}
		var value bytes.Buffer
		for _, registration := range registrations {
			if _, err := protodelim.MarshalTo(&value, registration); err != nil {
				return err
			}
		}
		changes = append(changes, store.Change{Key: fmt.Sprintf("%s%02d", agentsPrefix, shard), Value: value.Bytes()})
	}
	err := f.config.Store.Apply(ctx, changes...)
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		for shard := range due {
			f.unsaved.shards[shard] = f.unsaved.shards[shard] || due[shard]
		}
	}
	return err
}

func (f *Fleet) saveCheckpoint(ctx context.Context) error {
	f.mu.Lock()
	now, revision, wait := f.now(), f.revision, checkpointEvery
	if revision != f.unsaved.revision {
		wait = changeEvery
	}
	if f.unsaved.checkpointed.within(wait, now) {
		f.mu.Unlock()
		return nil
	}
	saved := f.checkpoint(now)
	f.mu.Unlock()

	text, err := json.Marshal(saved)
	if err == nil {
		err = f.config.Store.Apply(ctx, store.Change{Key: checkpointKey, Value: text})
	}
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.unsaved.revision, f.unsaved.checkpointed = revision, now
	}
	return err
}
