package apply

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// The files of the state folder.
const (
	installationFile = "installation"
	desiredFile      = "share.json"
	rulesFile        = "rules.json"
)

// A diskless node's state folder may be behind the very router that has died, so failing over
// hardly waits for it. A rule waits longer, since none may be added before it is on record.
const (
	routePatience = 200 * time.Millisecond
	rulePatience  = 10 * time.Second
)

// state is what outlasts the process.
type state struct {
	dir     string // empty keeps nothing
	log     *slog.Logger
	writing chan struct{}

	installation string
	onDisk       bool // whether the installation's file has been there, so that its absence means something
	rules        ruleRecord
	rulesUnsaved bool
}

// ruleRecord tells ostler's rules from the site's, which LNet cannot.
type ruleRecord struct {
	// Own lists a rule before it is added, and until it is seen to be gone.
	Own []ownRule `json:"own,omitempty"`
	// Lingering lists deleted rules whose peers may still prefer their routers.
	Lingering []ruleKey `json:"lingering,omitempty"`
}

type ruleKey struct {
	Destination string `json:"destination"`
	Routers     string `json:"routers"`
}

type ownRule struct {
	ruleKey
	Job     string    `json:"job,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

type desiredRecord struct {
	Received time.Time `json:"received,omitzero"`
	Routes   []byte    `json:"share"` // a RouteShare
}

func loadState(dir string, log *slog.Logger) *state {
	s := &state{dir: dir, log: log, writing: make(chan struct{}, 1)}
	s.readInstallation()
	s.load(rulesFile, &s.rules)
	return s
}

func (s *state) readInstallation() {
	if s.dir == "" {
		return
	}
	text, err := os.ReadFile(filepath.Join(s.dir, installationFile))
	if err == nil {
		s.installation, s.onDisk = strings.TrimSpace(string(text)), true
	} else if errors.Is(err, fs.ErrNotExist) && s.onDisk {
		s.installation, s.onDisk = "", false
	}
}

// allows reports whether the node may take an installation's desired states.
func (s *state) allows(installation string) bool {
	if s.installation != "" && s.installation != installation {
		s.readInstallation()
	}
	return s.installation == "" || s.installation == installation
}

func (s *state) howToForget() string {
	if !s.onDisk {
		return "restart its agent"
	}
	return "delete " + filepath.Join(s.dir, installationFile) + " there"
}

func (s *state) follow(installation string) {
	if s.dir != "" && (s.installation != installation || !s.onDisk) {
		err := s.write(installationFile, []byte(installation+"\n"), routePatience)
		s.onDisk = err == nil
		s.warn(err)
	}
	s.installation = installation
}

func (s *state) loadDesired() desiredState {
	var record desiredRecord
	s.load(desiredFile, &record)
	routes := &pb.RouteShare{}
	if err := proto.Unmarshal(record.Routes, routes); err != nil {
		s.warn(fmt.Errorf("%s: %w", desiredFile, err))
		return desiredState{}
	}
	return desiredState{routes: routes, received: record.Received}
}

func (s *state) saveDesired(d desiredState) {
	if s.dir == "" {
		return
	}
	routes, err := proto.Marshal(d.routes)
	if err == nil {
		err = s.save(desiredFile, desiredRecord{d.received, routes}, routePatience)
	}
	s.warn(err)
}

func (s *state) saveRules() error {
	err := s.save(rulesFile, s.rules, rulePatience)
	s.rulesUnsaved = err != nil
	return err
}

func (s *state) warn(err error) {
	if err != nil {
		s.log.Warn("the agent's state folder is slow or not usable", "folder", s.dir, "error", err)
	}
}

func (s *state) load(name string, value any) {
	if s.dir == "" {
		return
	}
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.warn(fmt.Errorf("%s: %w", name, err))
	}
}

func (s *state) save(name string, value any, patience time.Duration) error {
	if s.dir == "" {
		return nil
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.write(name, append(text, '\n'), patience)
}

// write replaces a file in one step. It does not sync: a crash of the node takes its routes and rules with it.
func (s *state) write(name string, text []byte, patience time.Duration) error {
	path := filepath.Join(s.dir, name)
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	done := make(chan error, 1)
	for turn := s.writing; ; turn = nil {
		select {
		case turn <- struct{}{}:
			go func() {
				done <- replaceFile(path, text)
				<-s.writing
			}()
		case err := <-done:
			return err
		case <-timeout.C:
			return fmt.Errorf("writing %s takes more than %v", path, patience)
		}
	}
}

func replaceFile(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
