package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// Remedy says what to do about an embedded etcd whose data is damaged.
func Remedy(dataDir string) string {
	return fmt.Sprintf("restore a backup with `ostler restore --data-dir %s --replace FILE`; with no backup, move %s away and start with --site",
		dataDir, filepath.Join(dataDir, etcdFolder))
}

// checkFiles reads an embedded etcd's database and log, and says what is wrong with them. etcd itself trusts
// its files: on damaged ones it crashes, waits for ever, or drops writes. A folder with no data yet is sound.
func checkFiles(dir string) error {
	database, log := datadir.ToBackendFileName(dir), datadir.ToWALDir(dir)
	var applied, logged uint64
	// etcd makes its database first, so a first start that was killed may leave an empty one, and no log.
	info, err := os.Stat(database)
	switch {
	case err == nil && info.Size() > 0:
		err = catchingFaults(func() (err error) { applied, err = readDatabase(database, info.Size()); return err })
	case err == nil && wal.Exist(log):
		err = errors.New("the file is empty")
	case errors.Is(err, fs.ErrNotExist) && wal.Exist(log):
		err = errors.New("the file is missing")
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", database, err)
	}
	if _, err := os.ReadDir(log); errors.Is(err, fs.ErrPermission) {
		return err
	}
	if wal.Exist(log) {
		if err := catchingFaults(func() (err error) { logged, err = readLog(log); return err }); err != nil {
			return fmt.Errorf("%s: %w", log, err)
		}
	}
	if logged < applied {
		return fmt.Errorf("%s: the log is missing or cut short", log)
	}
	return nil
}

// catchingFaults turns a panic into an error, even one from reading past the end of a mapped file.
func catchingFaults(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	return work()
}

// readDatabase visits every key, and returns the index of the last log entry that the database holds.
// bbolt's own check is of no use here, since it panics in goroutines of its own.
func readDatabase(path string, size int64) (applied uint64, err error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if size < tx.Size() {
			return errors.New("the file is cut short")
		}
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if string(name) == schema.Meta.String() {
				if index := bucket.Get(schema.MetaConsistentIndexKeyName); index != nil {
					applied = binary.BigEndian.Uint64(index)
				}
			}
			return readBucket(bucket, string(name) == schema.Key.String())
		})
	})
	return applied, err
}

func readBucket(bucket *bbolt.Bucket, holdsRevisions bool) error {
	last := ""
	return bucket.ForEach(func(key, value []byte) error {
		if string(key) <= last || len(bucket.Get(key)) != len(value) {
			return errors.New("its keys are out of order")
		}
		last = string(key)
		if holdsRevisions && proto.Unmarshal(value, &mvccpb.KeyValue{}) != nil {
			return errors.New("a value cannot be decoded")
		}
		return nil
	})
}

// readLog checks the write-ahead log's sums, and returns the index of its last entry.
func readLog(dir string) (last uint64, err error) {
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return 0, err
	}
	if len(snapshots) == 0 {
		return 0, errors.New("the log is empty or cut short")
	}
	from := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, from)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	_, _, entries, err := log.ReadAll()
	if len(entries) == 0 {
		return from.GetIndex(), err
	}
	return entries[len(entries)-1].GetIndex(), err
}
