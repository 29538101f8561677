package store

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// A backup is gzipped lines of JSON: a header, and then etcd's keys and values just as they are stored.
// gzip's length and checksum show that it is whole.
type backupHeader struct {
	Kind  string          `json:"kind"`
	Taken time.Time       `json:"taken"`
	Meta  json.RawMessage `json:"meta"`
}

type backupEntry struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

const (
	backupKind = "ostler backup"
	// maxBackup is above what the largest quota that etcd suggests, 8 GiB, takes as JSON.
	maxBackup = 12 << 30
)

// Backup writes all stored data as it is at one moment. It reads first and writes afterwards,
// so that a slow reader cannot be overtaken by compaction.
func (db *DB) Backup(ctx context.Context, w io.Writer) error {
	seen, err := db.readElection(ctx)
	if err != nil {
		return err
	}
	var entries []backupEntry
	for _, part := range []struct {
		prefix string
		page   int64
	}{{chunksPrefix, 8}, {dataPrefix, 1000}} {
		err := db.scan(ctx, part.prefix, seen.revision, part.page, func(key string, value []byte, _ int64) error {
			entries = append(entries, backupEntry{key, value})
			return nil
		})
		if err != nil {
			return err
		}
	}
	packed := gzip.NewWriter(w)
	lines := json.NewEncoder(packed)
	if err := lines.Encode(backupHeader{backupKind, time.Now().UTC().Truncate(time.Second), []byte(seen.meta.String())}); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := lines.Encode(entry); err != nil {
			return err
		}
	}
	return packed.Close()
}

// Archive is a backup that was read and found whole.
type Archive struct {
	Taken   time.Time
	meta    meta
	entries []backupEntry
}

// ReadArchive reads what Backup wrote.
func ReadArchive(r io.Reader) (*Archive, error) {
	notOurs := errors.New("this is not a file that `ostler backup` wrote")
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return nil, notOurs
	}
	limited := &io.LimitedReader{R: unpacked, N: 1 << 20}
	lines := json.NewDecoder(limited)
	var header backupHeader
	if err := lines.Decode(&header); err != nil || header.Kind != backupKind {
		return nil, notOurs
	}
	archive := &Archive{Taken: header.Taken}
	archive.meta, err = parseMeta(header.Meta)
	if err != nil {
		return nil, err
	}
	for limited.N = maxBackup; ; {
		var entry backupEntry
		switch err := lines.Decode(&entry); {
		case errors.Is(err, io.EOF) && limited.N > 0:
			return archive, nil
		case err != nil:
			return nil, fmt.Errorf("the backup is cut short or damaged (%w); use another", err)
		case !strings.HasPrefix(entry.Key, dataPrefix) && !strings.HasPrefix(entry.Key, chunksPrefix):
			return nil, fmt.Errorf("the backup holds the unknown key %.80q; use another", entry.Key)
		}
		archive.entries = append(archive.entries, entry)
	}
}
