package osthealth

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
)

// Settings is what administrators have asked for. It is stored as JSON, and replaced rather than changed.
type Settings struct {
	// Enabled holds the file systems whose OSTs ostler may mark by itself.
	Enabled map[string]bool `json:"enabled,omitempty"`
	// Avoided holds the OSTs that are to stay degraded, and Drained those that are to stay closed, by Name.
	Avoided map[string]Order `json:"avoided,omitempty"`
	Drained map[string]Order `json:"drained,omitempty"`
}

// Order says who asked for something, when and why.
type Order struct {
	Who    string    `json:"who"`
	Reason string    `json:"reason,omitempty"`
	Time   time.Time `json:"time"`
}

// Given reports whether there is an order, which the zero value is not.
func (o Order) Given() bool { return !o.Time.IsZero() }

func (o Order) String() string {
	if o.Reason == "" {
		return o.Who
	}
	return o.Who + ": " + o.Reason
}

// Clone returns a copy that may be changed, with no map nil.
func (s *Settings) Clone() *Settings {
	next := &Settings{map[string]bool{}, map[string]Order{}, map[string]Order{}}
	maps.Copy(next.Enabled, s.Enabled)
	maps.Copy(next.Avoided, s.Avoided)
	maps.Copy(next.Drained, s.Drained)
	return next
}

// Find returns the OST of a name such as scratch-OST000a. The file system may be left out where the site has only one.
func Find(s *site.Site, name string) (site.OSTID, error) {
	target, ok := lustre.ParseTarget(name)
	if !ok || target.Kind != lustre.KindOST || len(s.OSTs) == 0 {
		return site.None, fmt.Errorf("%.100q is not the name of an OST; write it as Lustre does, such as scratch-OST000a", name)
	}
	if target.Filesystem == "" && len(s.Filesystems) == 1 {
		target.Filesystem = s.Filesystems[0].Name
	}
	if fs := s.Filesystem(target.Filesystem); fs != nil {
		if id, ok := s.OST(fs, target.Index); ok {
			return id, nil
		}
	}
	return site.None, fmt.Errorf("the site has no OST %.100q; 'ostler osts list' names them all, with their indices in hexadecimal", name)
}

// CheckDrain refuses settings under which one of these OSTs would be the last of a pool or a file system to close.
// Lustre then fails every create in that pool. An OST that is only degraded still takes files.
func (s *Settings) CheckDrain(state *site.State, closing []site.OSTID) error {
	open := func(id site.OSTID) bool {
		_, drained := s.Drained[Name(state.Site, id)]
		return !drained && (state.OSTs[id].Status == site.OSTActive || state.OSTs[id].Status == site.OSTDegraded)
	}
	for _, p := range poolsOf(state.Site, state.Pools) {
		at := slices.IndexFunc(closing, func(id site.OSTID) bool { return slices.Contains(p.members, id) })
		if at >= 0 && !slices.ContainsFunc(p.members, open) {
			return fmt.Errorf("closing %s would leave %s with no OST that takes new files, so every create there would fail; "+
				"open another or add one first, or use 'ostler osts avoid'", Name(state.Site, closing[at]), p)
		}
	}
	return nil
}
