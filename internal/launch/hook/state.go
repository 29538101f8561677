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
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/private"
)

// staleAfter is when a state that no TaskEpilog removed is taken for a leftover.
const staleAfter = 30 * 24 * time.Hour

// state is what a step's tasks on one node share, in a file that one of them at a time has locked.
type state struct {
	// Tasks counts the step's tasks on the node, and Ended those that have run their epilog.
	Tasks, Ended int
	// Variables holds the exports of all tasks, and RankVariables each rank's own.
	Variables     []export.Variable
	RankVariables map[int][]export.Variable
	// Job is the booking's id. Version is that of the advice which the plan in Folder follows.
	Job     string
	Version uint64
	Request string
	Folder  library.Folder
	// Release says that this node ends the booking.
	Release bool
	// Root is set for a batch script: it is where the job's files are.
	Root string

	file  *os.File
	fresh bool
}

// lockState opens the state, and with os.O_CREATE makes it if it is not there.
func (h Hook) lockState(create int) (*state, error) {
	folder := filepath.Join(h.StateDir, "ostler-"+strconv.Itoa(os.Geteuid()))
	check := private.Check
	if create != 0 {
		check = private.Folder
	}
	if err := check(folder); err != nil {
		return nil, err
	}
	// The port of srun tells apart two clusters' jobs of one number, and the name of the node those that share a host.
	key := fmt.Sprintln(h.Getenv("SLURM_JOB_ID"), h.Getenv("SLURM_RESTART_COUNT"), h.Getenv("SLURM_STEP_ID"), h.Getenv("SLURM_SRUN_COMM_PORT"), h.Getenv("SLURMD_NODENAME"))
	file, err := os.OpenFile(filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))), os.O_RDWR|create|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	s := &state{file: file}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err == nil {
		// The decoder stops at the end of the newest state, before any rest of a longer one.
		err = json.NewDecoder(file).Decode(s)
		if errors.Is(err, io.EOF) {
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

// readState returns a copy of the state, which cannot be saved.
func (h Hook) readState() (*state, error) {
	s, err := h.lockState(0)
	if err == nil {
		s.close()
	}
	return s, err
}

func (s *state) remove() error {
	return errors.Join(os.Remove(s.file.Name()), s.Folder.Remove())
}

func (s *state) close() { s.file.Close() }

func removeStale(folder string) {
	entries, _ := os.ReadDir(folder) // leftovers are small, and can wait for the next job
	for _, entry := range entries {
		// A library that was built here may be in use, however old it is.
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > staleAfter && !strings.HasPrefix(entry.Name(), "lib-") {
			_ = os.RemoveAll(filepath.Join(folder, entry.Name()))
		}
	}
}
