package apply

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	marksFile = "marks.json"
	// marksEvery is how often flags are looked at while any is wanted, since a mount clears them.
	marksEvery = time.Second
)

// The flags of an OST, by the names of their parameters.
const (
	degraded = "degraded"
	noCreate = "no_create"
)

// marker keeps the flags of this server's OSTs as a resource.Marks says. Others write the same flags, and Lustre
// does not say who did, so it clears only those that it has itself changed from 0 to 1.
type marker struct {
	config Config
	outbox *outbox
	// next holds the newest marks until run takes them, and arrived wakes run to do so.
	next    atomic.Pointer[held]
	arrived chan struct{}
	// owned is a copy of record.Own for other goroutines.
	owned atomic.Pointer[map[string]ownFlag]

	// The rest belongs to run.
	state            *state
	record           marksRecord
	unsaved          bool
	version, applied *pb.Version
	refusal, problem string
}

// marksRecord outlasts the process.
type marksRecord struct {
	Wanted resource.Marks `json:"wanted"`
	// Wanted.Degraded holds from Received until Expires.
	Received time.Time `json:"received,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
	// Own lists a flag, as OST/parameter, before it is set and until it is seen to be clear.
	Own map[string]ownFlag `json:"own,omitempty"`
}

type ownFlag struct {
	// Mount tells one mount of the OST from the next, which begins with its flags clear.
	Mount string `json:"mount,omitempty"`
	// Kept says that it was set for an administrator, and does not expire.
	Kept bool `json:"kept,omitempty"`
}

func newMarker(config Config, outbox *outbox) *marker {
	m := &marker{config: config, outbox: outbox, arrived: make(chan struct{}, 1)}
	m.state = &state{log: config.Log, writing: make(chan struct{}, 1)}
	if config.Enabled {
		m.state.dir = config.StateDir
	}
	m.record.Own = map[string]ownFlag{}
	m.state.load(marksFile, &m.record)
	m.publish()
	return m
}

func (m *marker) publish() { m.owned.Store(new(maps.Clone(m.record.Own))) }

// Owner says who has set a flag of an OST, supposing that it is set. The parameter is degraded or no_create.
func (a *Applier) Owner(ost, parameter string) pb.OstFlag {
	switch flag, own := (*a.marker.owned.Load())[ost+"/"+parameter]; {
	case !own:
		return pb.OstFlag_OST_FLAG_FOREIGN
	case flag.Kept:
		return pb.OstFlag_OST_FLAG_KEPT
	}
	return pb.OstFlag_OST_FLAG_MARKED
}

// forwardMarks hands newly admitted marks to the marker. Those that change the node tie it to their installation.
func (a *Applier) forwardMarks() {
	current := a.inbox.current([]resource.Kind{resource.KindMarks})
	if current == nil || current[0] == a.marks {
		return
	}
	a.marks = current[0]
	if a.config.Enabled && a.marks.body.Hash != resource.Encode(&resource.Marks{}).Hash {
		a.state.follow(a.marks.version.GetInstallation())
	}
	a.marker.next.Store(a.marks)
	signal(a.marker.arrived)
}

// run has a goroutine of its own, so that no slow lnetctl keeps a mark from expiring.
func (m *marker) run(ctx context.Context) {
	for ctx.Err() == nil {
		if h := m.next.Swap(nil); h != nil {
			m.accept(h)
		}
		// A clock that was set back must not lengthen a mark's life.
		if now := time.Now(); now.After(m.record.Expires) || now.Before(m.record.Received) {
			m.record.Wanted.Degraded = nil
		}
		var again <-chan time.Time
		var problems []string
		if w := &m.record.Wanted; len(w.Degraded)+len(w.Avoided)+len(w.Closed)+len(m.record.Own) > 0 || m.unsaved {
			problems, again = m.pass(), time.After(marksEvery)
		}
		m.report(problems)
		select {
		case <-ctx.Done():
		case <-m.arrived:
		case <-again:
		}
	}
	// Nobody would be left to let the marks expire. The record keeps them, for an agent that starts again in time.
	if len(m.record.Own) > 0 {
		wanted := m.record.Wanted.Degraded
		m.record.Wanted.Degraded = nil
		m.report(m.pass())
		m.record.Wanted.Degraded = wanted
		m.state.warn(m.save())
	}
}

func (m *marker) accept(h *held) {
	var wanted resource.Marks
	if err := resource.Decode(h.body.Data, &wanted); err != nil {
		m.refusal = fmt.Sprintf("refused version %s: %v", versionText(h.version), err)
		return
	}
	m.unsaved = m.unsaved || len(wanted.Degraded) > 0 || resource.Encode(&wanted).Hash != resource.Encode(&m.record.Wanted).Hash
	m.record.Wanted, m.record.Received, m.record.Expires = wanted, h.received, h.expires
	m.version, m.refusal = h.version, ""
}

func (m *marker) report(problems []string) {
	problem := cmp.Or(m.refusal, summary(problems))
	if problem == "" {
		m.applied = m.version
	} else if problem != m.problem {
		m.config.Log.Warn("OSTs are not marked as the controller asks", "problem", problem)
	}
	m.problem = problem
	m.outbox.setMarks(m.version, m.applied, problem)
}

func (m *marker) save() error {
	m.publish()
	err := m.state.save(marksFile, m.record, rulePatience)
	m.unsaved = err != nil
	return err
}

// pass brings the flags of the OSTs that are mounted here in line with the record.
func (m *marker) pass() (problems []string) {
	served := map[string]bool{}
	for _, folder := range lustre.ParameterFolders[:2] { // No release has them in debugfs.
		entries, err := fs.ReadDir(m.config.Root, folder+"obdfilter")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return []string{err.Error()}
		}
		for _, entry := range entries {
			served[entry.Name()] = true
		}
	}
	gone, wanted := maps.Clone(m.record.Own), &m.record.Wanted
	for _, ost := range slices.Sorted(maps.Keys(served)) {
		avoided := slices.Contains(wanted.Avoided, ost)
		delete(gone, ost+"/"+degraded)
		delete(gone, ost+"/"+noCreate)
		for _, err := range []error{
			m.keep(ost, degraded, avoided || slices.Contains(wanted.Degraded, ost), avoided),
			m.keep(ost, noCreate, slices.Contains(wanted.Closed, ost), true),
		} {
			if err != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", ost, err))
			}
		}
	}
	for key := range gone {
		m.disown(key)
	}
	if m.unsaved {
		if err := m.save(); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

func (m *marker) disown(key string) {
	delete(m.record.Own, key)
	m.unsaved = true
}

// keep sets or clears one flag.
func (m *marker) keep(ost, parameter string, wanted, kept bool) error {
	key := ost + "/" + parameter
	flag, own := m.record.Own[key]
	if !wanted && !own {
		return nil
	}
	path, mount, set, err := m.readFlag(ost, parameter)
	if err != nil {
		return err
	}
	if own && (!set || flag.Mount != mount) {
		m.disown(key)
		own = false
	}
	switch {
	case wanted && own && flag.Kept != kept:
		m.record.Own[key], m.unsaved = ownFlag{mount, kept}, true
	case wanted && !set:
		if !m.config.Enabled {
			return errors.New("this agent runs without --apply")
		}
		// A mark that could not be lifted again is not set.
		if _, err := m.poolHealthy(ost, parameter); err != nil {
			return err
		}
		m.record.Own[key] = ownFlag{mount, kept}
		if err := m.save(); err != nil {
			m.disown(key)
			return err
		}
		if err := m.write(ost, parameter, path, true); err != nil {
			// A claim that outlasted a failed write would take over the flag when somebody else sets it.
			_, _, set, unread := m.readFlag(ost, parameter)
			if unread == nil && !set {
				m.disown(key)
			}
			return err
		}
	case !wanted && own:
		// ZFS's event daemon wants the flag set while the pool is degraded, and leaves it alone if it finds it so.
		if healthy, err := m.poolHealthy(ost, parameter); !healthy {
			return cmp.Or(err, errors.New("it stays degraded until its ZFS pool is healthy"))
		}
		if err := m.write(ost, parameter, path, false); err != nil {
			return err
		}
		m.disown(key)
	}
	return nil
}

func (m *marker) write(ost, parameter, path string, set bool) error {
	root, ok := m.config.Root.(lustre.Setter)
	if !ok {
		return errors.New("this node's files cannot be written")
	}
	value := "0"
	if set {
		value = "1"
	}
	if err := root.Set(path, value); err != nil {
		return err
	}
	if _, _, now, err := m.readFlag(ost, parameter); err != nil || now != set {
		return cmp.Or(err, fmt.Errorf("%s was set to %s, but does not read back so", parameter, value))
	}
	m.config.Log.Info("set a flag of an OST", "ost", ost, "parameter", parameter, "value", value)
	return nil
}

// readFlag finds a flag's file. Each mount makes the file anew, so the boot and the inode identify the mount.
func (m *marker) readFlag(ost, parameter string) (path, mount string, set bool, err error) {
	names := []string{parameter}
	if parameter == noCreate {
		names = append(names, "no_precreate") // its name up to Lustre 2.15
	}
	for _, folder := range lustre.ParameterFolders[:2] {
		for _, name := range names {
			path = folder + "obdfilter/" + ost + "/" + name
			info, err := fs.Stat(m.config.Root, path)
			if err != nil {
				continue
			}
			if stat, ok := info.Sys().(*syscall.Stat_t); ok {
				boot, _ := fs.ReadFile(m.config.Root, "proc/sys/kernel/random/boot_id")
				mount = fmt.Sprintf("%s/%d", bytes.TrimSpace(boot), stat.Ino)
			}
			text, err := fs.ReadFile(m.config.Root, path)
			return path, mount, string(bytes.TrimSpace(text)) != "0", err
		}
	}
	return "", "", false, fmt.Errorf("it has no parameter %s", parameter)
}

// poolHealthy reports whether ZFS has no need of a flag. That is always so for an OST that is not on ZFS.
func (m *marker) poolHealthy(ost, parameter string) (bool, error) {
	if parameter != degraded {
		return true, nil
	}
	state := []byte("ONLINE")
	folder, err := lustre.ZFSPoolFolder(m.config.Root, ost)
	if folder != "" {
		state, err = fs.ReadFile(m.config.Root, folder+"state")
	}
	if err != nil {
		return false, fmt.Errorf("the health of its ZFS pool cannot be read, which takes ZFS 0.8 or later: %w", err)
	}
	return string(bytes.TrimSpace(state)) == "ONLINE", nil
}
