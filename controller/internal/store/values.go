package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcd takes 1.5 MiB in a request. A value that does not fit is first written in chunks, which nothing
// refers to until the transaction that sets its key. The first byte of a key's value says which it is.
const (
	inlineTag  = '='
	chunkedTag = '@'

	maxInline      = 64 << 10
	maxInlineTotal = 1 << 20
	chunkSize      = 512 << 10
	maxKey         = 1 << 10
)

// manifest stands for a value that is in chunks.
type manifest struct {
	Upload string `json:"upload"`
	Size   int    `json:"size"`
}

// chunksOf returns the prefix of a key's chunks. An upload's id and the chunk's number follow it.
func chunksOf(key string) string { return chunksPrefix + key + "\x00" }

// upload is the id of the upload that is under way, or else of the next. Ids rise, from term to term too.
func (w *Writer) upload() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprintf("%016x%016x", w.term.Number, w.uploads)
}

// exclusively runs work while no other upload is under way.
func (w *Writer) exclusively(ctx context.Context, work func() error) error {
	select {
	case w.leadership.uploading <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		w.mu.Lock()
		w.uploads++
		w.mu.Unlock()
		<-w.leadership.uploading
	}()
	return work()
}

// Apply implements KV. Of two changes to one key the later holds.
func (w *Writer) Apply(ctx context.Context, changes ...Change) error {
	if len(changes) > MaxChanges {
		return fmt.Errorf("%d changes in one write, over the limit of %d", len(changes), MaxChanges)
	}
	var small, large []Change
	seen, inline := map[string]bool{}, 0
	for _, change := range slices.Backward(changes) {
		switch {
		case change.Key == "" || len(change.Key) > maxKey || strings.Contains(change.Key, "\x00"):
			return fmt.Errorf("%.80q cannot be a key: it must have 1 to %d bytes, and no NUL", change.Key, maxKey)
		case seen[change.Key]:
		case len(change.Value) > maxInline || inline+len(change.Value) > maxInlineTotal:
			large = append(large, change)
		default:
			small, inline = append(small, change), inline+len(change.Value)
		}
		seen[change.Key] = true
	}
	switch {
	case len(changes) == 0:
		return nil
	case len(large) == 0:
		return w.write(ctx, small, nil)
	}
	return w.exclusively(ctx, func() error { return w.write(ctx, small, large) })
}

// write commits each chunk in a transaction of its own, so that small writes do not wait for all of a large one.
func (w *Writer) write(ctx context.Context, small, large []Change) error {
	prefix, upload := w.db.prefix, w.upload()
	var operations []clientv3.Op
	for _, change := range large {
		number := 0
		for chunk := range slices.Chunk(change.Value, chunkSize) {
			key := fmt.Sprintf("%s%s%s/%06d", prefix, chunksOf(change.Key), upload, number)
			if err := w.leadership.commit(ctx, w.ctx, clientv3.OpPut(key, string(chunk))); err != nil {
				return err
			}
			number++
		}
		text, _ := json.Marshal(manifest{upload, len(change.Value)}) // A string and a number always marshal.
		operations = append(operations, clientv3.OpPut(prefix+dataPrefix+change.Key, string(chunkedTag)+string(text)))
	}
	for _, change := range small {
		if change.Value == nil {
			operations = append(operations, clientv3.OpDelete(prefix+dataPrefix+change.Key))
		} else {
			operations = append(operations, clientv3.OpPut(prefix+dataPrefix+change.Key, string(inlineTag)+string(change.Value)))
		}
	}
	for _, change := range slices.Concat(small, large) {
		chunks := prefix + chunksOf(change.Key)
		operations = append(operations, clientv3.OpDelete(chunks, clientv3.WithRange(chunks+upload)))
	}
	return w.leadership.commit(ctx, w.ctx, operations...)
}

// Get implements KV.
func (w *Writer) Get(ctx context.Context, key string) ([]byte, error) {
	found, err := w.db.get(ctx, dataPrefix+key)
	if err != nil || len(found.Kvs) == 0 {
		return nil, err
	}
	return w.db.value(ctx, key, found.Kvs[0].Value, found.Header.Revision)
}

// List implements KV. The values are those of one moment.
func (w *Writer) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	values := map[string][]byte{}
	err := w.db.scan(ctx, dataPrefix+prefix, 0, 1000, func(key string, stored []byte, revision int64) (err error) {
		key = strings.TrimPrefix(key, dataPrefix)
		values[key], err = w.db.value(ctx, key, stored, revision)
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func parseManifest(stored []byte) (m manifest, ok bool) {
	ok = len(stored) > 0 && stored[0] == chunkedTag && json.Unmarshal(stored[1:], &m) == nil
	return m, ok
}

func (db *DB) value(ctx context.Context, key string, stored []byte, revision int64) ([]byte, error) {
	if len(stored) > 0 && stored[0] == inlineTag {
		return stored[1:], nil
	}
	m, ok := parseManifest(stored)
	var value bytes.Buffer
	if ok {
		err := db.scan(ctx, chunksOf(key)+m.Upload, revision, 8, func(_ string, chunk []byte, _ int64) error {
			value.Write(chunk)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if !ok || value.Len() != m.Size {
		return nil, fmt.Errorf("the stored value of %q is damaged; restore a backup", key)
	}
	return value.Bytes(), nil
}

// Sweep deletes the chunks of writes that never finished.
func (w *Writer) Sweep(ctx context.Context) error {
	return w.exclusively(ctx, func() error {
		var uploads []string
		err := w.db.scan(ctx, chunksPrefix, 0, 1000, func(key string, _ []byte, _ int64) error {
			uploads = append(uploads, key[:strings.LastIndexByte(key, '/')])
			return nil
		}, clientv3.WithKeysOnly())
		if err != nil || len(uploads) == 0 {
			return err
		}
		// After this, a write that timed out has either happened or never will.
		if err := w.leadership.commit(ctx, w.ctx); err != nil {
			return err
		}
		for _, chunks := range slices.Compact(uploads) {
			key, upload, _ := strings.Cut(strings.TrimPrefix(chunks, chunksPrefix), "\x00")
			found, err := w.db.get(ctx, dataPrefix+key)
			if err != nil {
				return err
			}
			if len(found.Kvs) > 0 {
				if m, ok := parseManifest(found.Kvs[0].Value); ok && m.Upload == upload {
					continue
				}
			}
			if err := w.leadership.commit(ctx, w.ctx, clientv3.OpDelete(w.db.prefix+chunks, clientv3.WithPrefix())); err != nil {
				return err
			}
		}
		return nil
	})
}
