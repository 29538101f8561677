package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Restore makes the stored data the archive's, in a new epoch. No controller may be running on it, and
// data that is there is given up only if replace is set. If an embedded etcd's data was set aside, it returns where.
func Restore(ctx context.Context, config Config, archive *Archive, replace bool) (setAside string, err error) {
	if replace && len(config.Endpoints) == 0 && config.DataDir != "" {
		return replaceFolder(ctx, config, archive)
	}
	return "", restoreInto(ctx, config, archive, replace)
}

func restoreInto(ctx context.Context, config Config, archive *Archive, replace bool) error {
	db, err := Open(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.restore(ctx, archive, replace)
}

// replaceFolder restores into a new folder, and then swaps that for the old one. So it never reads the old data,
// which may be damaged in any way, and a restore that fails or is interrupted leaves that as it was.
func replaceFolder(ctx context.Context, config Config, archive *Archive) (setAside string, err error) {
	dataDir, current := config.DataDir, filepath.Join(config.DataDir, etcdFolder)
	old, err := os.Lstat(current)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if old != nil && os.Geteuid() == 0 {
		if owner := old.Sys().(*syscall.Stat_t).Uid; owner != 0 {
			return "", fmt.Errorf("%s belongs to uid %d, who could not read what root restores; run this as that user, with runuser", current, owner)
		}
	}
	lock, err := lockFolder(dataDir)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	config.DataDir = filepath.Join(dataDir, "restoring")
	if err := os.RemoveAll(config.DataDir); err != nil {
		return "", err
	}
	defer os.RemoveAll(config.DataDir)
	if err := restoreInto(ctx, config, archive, false); err != nil {
		return "", err
	}
	if old != nil {
		setAside = current + ".replaced-" + time.Now().UTC().Format("20060102T150405.000")
		if err := os.Rename(current, setAside); err != nil {
			return "", fmt.Errorf("cannot set the old data aside: %w", err)
		}
	}
	if err := os.Rename(filepath.Join(config.DataDir, etcdFolder), current); err != nil {
		return setAside, err
	}
	folder, err := os.Open(dataDir)
	if err != nil {
		return setAside, err
	}
	defer folder.Close()
	return setAside, folder.Sync()
}

// restore writes an archive in many transactions. If it is interrupted, no controller leads until it is run again.
func (db *DB) restore(ctx context.Context, archive *Archive, replace bool) error {
	seen, err := db.readElection(ctx)
	// Data that is damaged or of a newer release is one reason to restore.
	unknown := errors.Is(err, ErrFormat)
	if err != nil && !unknown {
		return err
	}
	if (unknown || seen.meta.Installation != "") && !seen.meta.Restoring && !replace {
		return errors.New("there is stored data already; give --replace to discard it")
	}
	if unknown && seen.leader.Revision != 0 && seen.leader.ID == "" {
		// No controller wrote this key, so no lease would ever remove it.
		if err := db.deleteLeaderKey(ctx, seen.leader.Revision); err != nil {
			return err
		}
	}
	leadership, err := db.Candidate("", 10*time.Second).claim(ctx)
	if err != nil {
		return err
	}
	if leadership == nil {
		return fmt.Errorf("a controller is running at %s; stop every replica first", seen.leader.Address)
	}
	defer leadership.Resign()

	m := archive.meta
	m.Epoch, m.Restoring = after(max(m.Epoch, seen.meta.Epoch)), true
	batch, size := []clientv3.Op{
		clientv3.OpPut(db.prefix+metaKey, m.String()),
		clientv3.OpDelete(db.prefix+dataPrefix, clientv3.WithPrefix()),
		clientv3.OpDelete(db.prefix+chunksPrefix, clientv3.WithPrefix()),
	}, maxInlineTotal+1 // etcd refuses a put and a delete of one key together.
	for _, entry := range archive.entries {
		if len(batch) == 2*MaxChanges || size+len(entry.Value) > maxInlineTotal {
			if err := leadership.commit(ctx, ctx, batch...); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		batch, size = append(batch, clientv3.OpPut(db.prefix+entry.Key, string(entry.Value))), size+len(entry.Value)
	}
	if err := leadership.commit(ctx, ctx, batch...); err != nil {
		return err
	}
	m.Restoring = false
	return leadership.commit(ctx, ctx, clientv3.OpPut(db.prefix+metaKey, m.String()))
}
