package hook

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/launch/tally"
)

// staleAfter is when a state that no TaskEpilog removed is taken for a leftover.
const staleAfter = 30 * 24 * time.Hour

// state is what a step's tasks on one node share, in a file that one of them at a time has locked.
type state struct {
	// Tasks counts the step's tasks on the node, and Ended those that have run their epilog.
	Tasks, Ended int
	// Variables holds each rank's exports.
	Variables map[int][]export.Variable
	Manifest  string
	// Root is set for a batch script: it is where the job's files are.
	Root string
	// Report is still to be sent, about this version of the job's advice.
	Report  *tally.Report
	Job     string
	Version uint64

	file  *os.File
	fresh bool
}

func (h Hook) lockState() (*state, error) {
	folder := filepath.Join(h.StateDir, "ostler-"+strconv.Itoa(os.Geteuid()))
	if err := private.Folder(folder); err != nil {
		return nil, err
	}
	// The port of srun tells apart two clusters' jobs of one number, and the name of the node those that share a host.
	key := fmt.Sprintln(allocation.SlurmID(h.Getenv), h.Getenv("SLURM_STEP_ID"), h.Getenv("SLURM_SRUN_COMM_PORT"), h.Getenv("SLURMD_NODENAME"))
	file, err := os.OpenFile(filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	s := &state{file: file}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err == nil {
		// The decoder stops at the end of the newest state, before any rest of a longer one.
		if err = json.NewDecoder(file).Decode(s); errors.Is(err, io.EOF) {
			s.fresh, err = true, nil
			removeStale(folder)
		}
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return s, nil
}

func (s *state) save() error {
	text, err := json.Marshal(s)
	if err == nil {
		_, err = s.file.WriteAt(text, 0)
	}
	return err
}

func (s *state) hintsPath() string { return s.file.Name() + ".hints" }

func (s *state) remove() error {
	_ = os.Remove(s.hintsPath()) // only a shared file has hints
	return os.Remove(s.file.Name())
}

func (s *state) close() { s.file.Close() }

func removeStale(folder string) {
	entries, _ := os.ReadDir(folder) // leftovers are small, and can wait for the next job
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
