package controller

import (
	"context"
	"fmt"
	"os"
	"time"

	"ostler.example/ostler/controller/internal/store"
)

// Restore puts the backup in a file into the storage that config names, and returns when it was taken.
// No controller may be running on that storage. Data that is there is discarded only if replace is set.
func Restore(ctx context.Context, config Config, path string, replace bool) (taken time.Time, err error) {
	file, err := os.Open(path)
	if err != nil {
		return taken, err
	}
	defer file.Close()
	archive, err := store.ReadArchive(file)
	if err != nil {
		return taken, fmt.Errorf("%s: %w", path, err)
	}
	storage, err := config.storage()
	if err != nil {
		return taken, err
	}
	db, err := store.Open(ctx, storage)
	if err != nil {
		return taken, err
	}
	defer db.Close()
	return archive.Taken, db.Restore(ctx, archive, replace)
}
