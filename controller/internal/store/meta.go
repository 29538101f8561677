package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Format is the version of the stored data that this release writes, and the newest that it reads.
const Format = 1

// ErrFormat marks data that this release must not touch.
var ErrFormat = errors.New("unknown data format")

const foreignKey = "was not written by ostler; check --etcd-prefix, or restore a backup with `ostler restore --replace`"

var errRestoring = errors.New("a restore is under way or was interrupted; let `ostler restore` finish, or run it again")

// meta describes the stored data as a whole. The zero value stands for an empty store.
type meta struct {
	Format       int    `json:"format"`
	Installation string `json:"installation"`
	Epoch        uint64 `json:"epoch"`
	Term         uint64 `json:"term"`
	Restoring    bool   `json:"restoring,omitempty"`
}

func parseMeta(text []byte) (m meta, err error) {
	// A later format may give the other fields other types.
	var head struct{ Format int }
	if err := json.Unmarshal(text, &head); err != nil || head.Format < 1 {
		return m, fmt.Errorf("%w: the key %q %s", ErrFormat, metaKey, foreignKey)
	}
	if head.Format > Format {
		return m, fmt.Errorf("%w: the data has format version %d and this ostler reads up to version %d; "+
			"run the newer release again, or restore a backup from before the upgrade", ErrFormat, head.Format, Format)
	}
	if json.Unmarshal(text, &m) != nil {
		return meta{}, fmt.Errorf("%w: the key %q %s", ErrFormat, metaKey, foreignKey)
	}
	return m, nil
}

func (m meta) String() string {
	text, _ := json.Marshal(m) // Numbers and strings always marshal.
	return string(text)
}

// after returns a number above last, and no lower than the time in seconds. So terms and epochs keep
// rising even when the stored ones are put back, by a backup or by a snapshot of etcd itself.
func after(last uint64) uint64 { return max(last+1, uint64(max(0, time.Now().Unix()))) }
