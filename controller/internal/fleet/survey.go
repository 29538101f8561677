package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// surveyorsWanted is how many clients run lfs df for each file system: one may be cut off, so two.
	surveyorsWanted = 2
	// surveyPatience is how long a surveyor may report nothing before another is tried.
	surveyPatience = 4 * time.Minute
	// reliefEvery is how often a surveyor may give way to a node that suits better. The search looks at every agent.
	reliefEvery = time.Minute
)

// surveyRecord is how a node has fared as a surveyor of one file system. A mount that hangs says nothing of its others.
type surveyRecord struct {
	appointed, reported moment
	passedOver          moment // when it lost the duty for reporting nothing
}

// assignSurveys keeps a few clients surveying each file system, and tells those whose duty has changed.
func (f *Fleet) assignSurveys() {
	f.mu.Lock()
	now, told := f.now(), map[*agent]bool{}
	relieving := !f.relieved.within(reliefEvery, now)
	if relieving {
		f.relieved = now
	}
	for _, fs := range f.site.Filesystems {
		var relieved *agent
		if relieving {
			relieved = f.outranked(fs.Name, now)
		}
		chosen := slices.DeleteFunc(f.surveyors[fs.Name], func(a *agent) bool {
			if record := a.records[fs.Name]; !max(record.appointed, record.reported).within(surveyPatience, now) {
				record.passedOver = now
			}
			if a != relieved && a.fitToSurvey(fs.Name, now) {
				return false
			}
			a.surveys, told[a] = slices.DeleteFunc(a.surveys, func(name string) bool { return name == fs.Name }), true
			return true
		})
		for len(chosen) < surveyorsWanted {
			a := f.bestSurveyor(fs.Name, now)
			if a == nil {
				break
			}
			a.appoint(fs.Name, now)
			chosen, told[a] = append(chosen, a), true
		}
		f.surveyors[fs.Name] = chosen
	}
	duties := map[string]*pb.Duties{}
	for a := range told {
		if a.connected {
			duties[a.registration.GetName()] = &pb.Duties{SurveyFilesystems: slices.Clone(a.surveys)}
		}
	}
	f.mu.Unlock()
	for name, duty := range duties {
		f.config.Send(name, &pb.ConnectResponse{Duties: duty})
	}
}

func (a *agent) appoint(filesystem string, now moment) {
	if a.records == nil {
		a.records = map[string]*surveyRecord{}
	}
	a.records[filesystem] = &surveyRecord{appointed: now, passedOver: a.passedOver(filesystem)}
	a.surveys = append(a.surveys, filesystem)
}

func (a *agent) passedOver(filesystem string) moment {
	if record := a.records[filesystem]; record != nil {
		return record.passedOver
	}
	return 0
}

func (a *agent) fitToSurvey(filesystem string, now moment) bool {
	return a.connected && slices.Contains(a.filesystems, filesystem) && !a.passedOver(filesystem).within(surveyPatience, now)
}

// compareSurveyors puts first the nodes that run no jobs, which a wake-up does not disturb, and then those with
// the fewest other file systems to survey. Those that have failed at the duty before come last.
func compareSurveyors(filesystem string) func(a, b *agent) int {
	roles := []site.Role{site.RoleService, site.RoleRouter, site.RoleServer, site.RoleCompute}
	rank := func(a *agent) int {
		if a.passedOver(filesystem) != 0 {
			return len(roles)
		}
		return slices.Index(roles, a.role)
	}
	others := func(a *agent) int {
		if slices.Contains(a.surveys, filesystem) {
			return len(a.surveys) - 1
		}
		return len(a.surveys)
	}
	return func(a, b *agent) int { return cmp.Or(rank(a)-rank(b), others(a)-others(b)) }
}

// outranked returns a surveyor that was chosen before a better node had connected, or nil. It gives way only
// while another is known to work.
func (f *Fleet) outranked(filesystem string, now moment) *agent {
	if len(f.surveyors[filesystem]) < surveyorsWanted {
		return nil
	}
	compare := compareSurveyors(filesystem)
	worst := slices.MaxFunc(f.surveyors[filesystem], compare)
	coversForWorst := func(a *agent) bool {
		return a != worst && a.connected && a.records[filesystem].reported.within(surveyFresh, now)
	}
	if !slices.ContainsFunc(f.surveyors[filesystem], coversForWorst) {
		return nil
	}
	if best := f.bestSurveyor(filesystem, now); best == nil || compare(best, worst) >= 0 {
		return nil
	}
	return worst
}

// bestSurveyor returns the best of the nodes that do not yet survey a file system, or nil.
func (f *Fleet) bestSurveyor(filesystem string, now moment) (best *agent) {
	compare := compareSurveyors(filesystem)
	for name, a := range f.agents {
		if !a.fitToSurvey(filesystem, now) || slices.Contains(a.surveys, filesystem) {
			continue
		}
		if best == nil || cmp.Or(compare(a, best), cmp.Compare(name, best.registration.GetName())) < 0 {
			best = a
		}
	}
	return best
}

func (f *Fleet) takePools(a *agent, lists []*pb.FilesystemPools) error {
	for _, list := range lists {
		fs := f.site.Filesystem(list.GetFilesystem())
		if fs == nil || a.server == site.None && !slices.Contains(a.surveys, fs.Name) {
			continue
		}
		all := len(list.GetPools())
		for pool := range f.pools {
			if pool.Filesystem != fs.Name {
				all++
			}
		}
		if all > maxPools { // which is also the most that a snapshot may hold
			return fmt.Errorf("with those of %s the site has more than %d pools", fs.Name, maxPools)
		}
		maps.DeleteFunc(f.pools, func(pool site.Pool, _ []int) bool { return pool.Filesystem == fs.Name })
		for _, pool := range list.GetPools() {
			indices := []int{}
			for _, index := range pool.GetOsts() {
				if _, ok := f.site.OST(fs, int(index)); ok {
					indices = append(indices, int(index))
				}
			}
			slices.Sort(indices)
			f.pools[site.Pool{Filesystem: fs.Name, Name: clip(pool.GetName(), 15)}] = slices.Clone(slices.Compact(indices))
		}
	}
	return nil
}
