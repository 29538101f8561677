package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	checkEvery = 2 * time.Second
	// compactEvery is also the least history that is kept, and so the time that a backup has to read.
	compactEvery = 30 * time.Second
	// Attempts on an etcd that stays full come ever further apart, up to reclaimEvery, since each blocks its members.
	reclaimEvery = time.Minute
	// worthDefragmenting is the least free space for which the embedded etcd is blocked.
	worthDefragmenting = 64 << 20
)

// Maintain keeps etcd's metrics fresh and etcd itself writable, until ctx ends. Every replica runs it,
// since a full etcd elects no leader. An external cluster is compacted only once it is full,
// since its history may matter to its other users.
func (db *DB) Maintain(ctx context.Context) {
	var compacted, reclaimed time.Time
	var spacing time.Duration
	var history int64 // This is the revision at the last compaction, up to which the next one goes.
	for pause := time.Duration(0); sleep(ctx, pause); pause = checkEvery + rand.N(checkEvery/4) {
		state, alarms, err := db.check(ctx)
		switch {
		case err != nil:
			continue // Elections report an etcd that does not answer.
		case len(alarms) > 0 && time.Since(reclaimed) > spacing:
			db.metrics.reclaims.Inc()
			db.log.Error("etcd is full; compacting and defragmenting it", "bytes", state.DbSize)
			err, reclaimed = db.reclaim(ctx, state.Header.Revision, alarms), time.Now()
			spacing = min(2*spacing+time.Second, reclaimEvery)
		case len(alarms) == 0 && spacing > 0 && time.Since(reclaimed) > reclaimEvery:
			spacing = 0
		case db.Embedded() && time.Since(compacted) > compactEvery:
			err = db.compact(ctx, history)
			history, compacted = state.Header.Revision, time.Now()
			if free := state.DbSize - state.DbSizeInUse; err == nil && free > max(worthDefragmenting, state.DbSizeInUse) {
				err = db.defragment(ctx, db.members[0])
			}
		}
		if err != nil && ctx.Err() == nil {
			db.log.Error("could not free space in etcd", "error", err)
		}
	}
}

func endpoint(client *clientv3.Client) string {
	if endpoints := client.Endpoints(); len(endpoints) > 0 {
		return endpoints[0]
	}
	return "" // The embedded server has none.
}

// check returns a member's status, and the alarms for want of space.
func (db *DB) check(ctx context.Context) (*clientv3.StatusResponse, []*etcdserverpb.AlarmMember, error) {
	state, err := request(ctx, db, longTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.StatusResponse, error) {
		return client.Status(ctx, endpoint(client))
	})
	if err != nil {
		return nil, nil, err
	}
	db.metrics.size.Set(float64(state.DbSize))
	db.metrics.used.Set(float64(state.DbSizeInUse))
	db.metrics.quota.Set(float64(state.DbSizeQuota))
	var alarms []*etcdserverpb.AlarmMember
	// Listing alarms goes through etcd's log, so it waits until the status hints at one.
	if len(state.Errors) > 0 {
		listed, err := request(ctx, db, longTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.AlarmResponse, error) {
			return client.AlarmList(ctx)
		})
		if err != nil {
			return nil, nil, err
		}
		alarms = slices.DeleteFunc(listed.Alarms, func(a *etcdserverpb.AlarmMember) bool { return a.Alarm != etcdserverpb.AlarmType_NOSPACE })
	}
	db.metrics.full.Set(float64(min(len(alarms), 1)))
	return state, alarms, nil
}

func (db *DB) compact(ctx context.Context, revision int64) error {
	if revision == 0 {
		return nil
	}
	_, err := request(ctx, db, totalTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.CompactResponse, error) {
		return client.Compact(ctx, revision, clientv3.WithCompactPhysical())
	})
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}

func (db *DB) defragment(ctx context.Context, client *clientv3.Client) error {
	if db.Embedded() {
		return db.embedded.server.Server.Defragment() // The in-process client panics on this request.
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := client.Defragment(ctx, endpoint(client))
	return err
}

// reclaim drops all history, shrinks one member after another, and lifts the alarms if that made room.
func (db *DB) reclaim(ctx context.Context, revision int64, alarms []*etcdserverpb.AlarmMember) error {
	if err := db.compact(ctx, revision); err != nil {
		return err
	}
	for _, client := range db.members {
		brief, cancel := context.WithTimeout(ctx, 3*time.Second)
		_, err := client.Status(brief, endpoint(client))
		cancel()
		if err != nil {
			continue // If it comes back too large, it raises the alarm again.
		}
		if err := db.defragment(ctx, client); err != nil {
			return err
		}
	}
	state, _, err := db.check(ctx)
	if err != nil {
		return err
	}
	if state.DbSizeQuota > 0 && state.DbSize >= state.DbSizeQuota {
		return errors.New("the data in use exceeds the quota; raise it, or delete what is not needed")
	}
	for _, alarm := range alarms {
		_, err := request(ctx, db, longTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.AlarmResponse, error) {
			return client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: alarm.Alarm})
		})
		if err != nil {
			return err
		}
	}
	db.log.Info("etcd takes writes again", "bytes", state.DbSize)
	return nil
}
