package controller

import (
	"context"
	"fmt"
	"os"
	"time"

	"ostler.example/ostler/controller/internal/store"
)

// Restored describes a restore that succeeded.
type Restored struct {
	// Taken is when the backup was made.
	Taken time.Time
	// SetAside is the folder that now holds the embedded etcd's old data, if there was any.
	SetAside string
}

// Restore puts the backup in a file into the storage that config names. No controller may be running on
// that storage. Data that is there is given up only if replace is set.
func Restore(ctx context.Context, config Config, path string, replace bool) (Restored, error) {
	file, err := os.Open(path)
	if err != nil {
		return Restored{}, err
	}
	defer file.Close()
	archive, err := store.ReadArchive(file)
	if err != nil {
		return Restored{}, fmt.Errorf("%s: %w", path, err)
	}
	storage, err := config.storage()
	if err != nil {
		return Restored{}, err
	}
	setAside, err := store.Restore(ctx, storage, archive, replace)
	return Restored{archive.Taken, setAside}, err
}
