package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// etcdFolder is the embedded etcd's folder within the data folder.
const etcdFolder = "etcd"

// embedded is an etcd server in this process. It listens on no socket, so nobody else can reach it.
type embedded struct {
	server  *embed.Etcd
	lock    *os.File
	closing atomic.Bool
}

func (db *DB) embed(ctx context.Context, config Config) error {
	if config.DataDir == "" {
		return errors.New("there is nowhere to keep the data; give --data-dir or --etcd")
	}
	lock, err := lockFolder(config.DataDir)
	if err != nil {
		return err
	}
	e := &embedded{lock: lock}
	settings := embed.NewConfig()
	settings.Dir = filepath.Join(config.DataDir, etcdFolder)
	settings.ListenPeerUrls, settings.ListenClientUrls = nil, nil
	settings.QuotaBackendBytes = config.Quota
	// A lone member waits out one election when it first starts.
	settings.TickMs, settings.ElectionMs = 50, 250
	// Log entries stay in memory until a snapshot, and a lone member has no follower to keep them for.
	settings.SnapshotCount, settings.SnapshotCatchUpEntries = 200, 10
	settings.MaxWalFiles, settings.MaxSnapFiles = 2, 2
	settings.WarningApplyDuration, settings.WarningUnaryRequestDuration = 5*time.Second, 5*time.Second
	// etcd would otherwise end the process on a fatal error, and leave no chance to say what to do.
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(etcdLog{db.log, &e.closing}, zap.WithFatalHook(zapcore.WriteThenPanic)))
	if err := e.start(settings, config.DataDir); err != nil {
		lock.Close()
		return err
	}
	select {
	case <-e.server.Server.ReadyNotify():
	case <-e.server.Server.StopNotify():
		e.close()
		return fmt.Errorf("etcd in %s stopped as it started; see the log, and if the data is damaged, %s", settings.Dir, Remedy(config.DataDir))
	case <-ctx.Done():
		e.close()
		return ctx.Err()
	}
	db.embedded, db.members = e, []*clientv3.Client{v3client.New(e.server.Server)}
	// The folder's lock proves that whoever led before is gone.
	if _, err := db.members[0].Delete(ctx, db.prefix+leaderKey); err != nil {
		db.Close()
		return fmt.Errorf("etcd in %s: %w", settings.Dir, err)
	}
	return nil
}

func (e *embedded) start(settings *embed.Config, dataDir string) error {
	if err := checkFiles(settings.Dir); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as the user who owns %s", err, settings.Dir)
	} else if err != nil {
		return fmt.Errorf("the stored data is damaged (%w); %s", err, Remedy(dataDir))
	}
	if err := errors.Join(os.MkdirAll(settings.Dir, 0o700), os.Chmod(settings.Dir, 0o700)); err != nil {
		return fmt.Errorf("%w; give a --data-dir that this user may write", err)
	}
	err := catchingFaults(func() (err error) { e.server, err = embed.StartEtcd(settings); return err })
	if err != nil {
		return fmt.Errorf("starting etcd in %s: %w; if the data is damaged, %s", settings.Dir, err, Remedy(dataDir))
	}
	return nil
}

func (e *embedded) close() {
	e.closing.Store(true)
	e.server.Close()
	e.lock.Close()
}

// lockFolder keeps other processes out until the file is closed. Left to itself, etcd would wait for them for ever.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; give a --data-dir that this user may write", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; give a --data-dir that this user may write", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is in use by a running controller; stop it, or give another --data-dir", dir)
		}
		return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return lock, nil
}

// etcdLog passes etcd's errors to the controller's log. Its warnings are about listeners and peers, which it lacks.
type etcdLog struct {
	log     *slog.Logger
	closing *atomic.Bool
}

func (l etcdLog) Enabled(level zapcore.Level) bool {
	return level >= zapcore.ErrorLevel && !l.closing.Load()
}
func (l etcdLog) With([]zapcore.Field) zapcore.Core { return l }
func (l etcdLog) Sync() error                       { return nil }

func (l etcdLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	// A new member tries to note its storage version before its first commit, fails, and tries again.
	if l.Enabled(entry.Level) && entry.Message != "failed to update storage version" {
		return checked.AddCore(entry, l)
	}
	return checked
}

func (l etcdLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	details := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(details)
	}
	l.log.Error("etcd: "+entry.Message, "details", details.Fields)
	return nil
}
