package controller

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/launch/remote"
)

// rewriting returns a damage that changes the content of the files that match a pattern.
func rewriting(pattern string, change func([]byte) []byte) func(member string) error {
	return func(member string) error {
		paths, err := filepath.Glob(filepath.Join(member, pattern))
		for _, path := range paths {
			data, readErr := os.ReadFile(path)
			err = errors.Join(err, readErr, os.WriteFile(path, change(data), 0o600))
		}
		return err
	}
}

func removing(name string) func(member string) error {
	return func(member string) error { return os.RemoveAll(filepath.Join(member, name)) }
}

func cutTo(size int) func([]byte) []byte { return func(data []byte) []byte { return data[:size] } }

func overwritten(from, to int) func([]byte) []byte {
	return func(data []byte) []byte {
		copy(data[from:], bytes.Repeat([]byte("x"), min(to, len(data))-from))
		return data
	}
}

func TestDamagedDataIsNamedAndCanBeReplaced(t *testing.T) {
	page := os.Getpagesize()
	for name, damage := range map[string]func(member string) error{
		"database cut short":      rewriting("snap/db", cutTo(5*page)),
		"database cut to a page":  rewriting("snap/db", cutTo(page)),
		"database emptied":        rewriting("snap/db", cutTo(0)),
		"database removed":        removing("snap/db"),
		"database overwritten":    rewriting("snap/db", overwritten(0, 1<<30)),
		"its pages overwritten":   rewriting("snap/db", overwritten(2*page, 1<<30)),
		"snap removed":            removing("snap"),
		"log removed":             removing("wal"),
		"log emptied":             rewriting("wal/*.wal", cutTo(0)),
		"log cut short":           rewriting("wal/*.wal", cutTo(2000)),
		"log overwritten in part": rewriting("wal/*.wal", overwritten(1000, 3000)),
		"a file for a folder": func(member string) error {
			return errors.Join(os.RemoveAll(member), os.WriteFile(member, nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, config := t.Context(), Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)}
			got(Restore(ctx, config, fixture(1), false))(t)
			got(0, damage(filepath.Join(config.DataDir, "etcd", "member")))(t)

			bounded, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			config.Ready = func(string, string) { cancel() }
			_, refusal := Restore(bounded, config, fixture(1), false)
			for _, err := range []error{refusal, Run(bounded, config)} {
				if err == nil || !strings.Contains(err.Error(), "is damaged") || !strings.Contains(err.Error(), "--replace FILE") {
					t.Fatalf("got %v, want an error that says to restore", err)
				}
			}

			restored := got(Restore(ctx, config, fixture(1), true))(t)
			got(os.Stat(filepath.Join(restored.SetAside, "member")))(t)
			if !got(remote.New(runInProcess(t, config)).Running(ctx, "small"))(t) {
				t.Error("the backup's job is not running")
			}
		})
	}
}
