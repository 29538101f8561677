package impact

import (
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Job is a job to judge an outage by. Without advice, it is given some for the state before.
type Job struct {
	Name   string
	Spec   job.Spec
	Advice *job.Advice
	// Optional leaves the job out if it cannot be planned, rather than failing.
	Optional bool
}

// Report is what an outage would do. Its JSON form is a public interface.
type Report struct {
	// Routers and Servers are host lists of what goes out.
	Routers   string       `json:"routers"`
	Servers   string       `json:"servers"`
	OSTs      []LostOSTs   `json:"osts"`
	Failovers []Failover   `json:"failovers"`
	Nets      []NetOutcome `json:"nets"`
	// MetadataLost names the file systems that lose an MDS or MGS with no partner to take over.
	MetadataLost []string     `json:"metadata_lost"`
	Jobs         []JobOutcome `json:"jobs"`
}

// LostOSTs is the OSTs of a file system that go out.
type LostOSTs struct {
	Filesystem string `json:"filesystem"`
	Indices    []int  `json:"indices"`
}

// NetOutcome is a net that loses routers. Its sets of clients are host lists.
type NetOutcome struct {
	Net           string `json:"net"`
	RoutersBefore int    `json:"routers_before"`
	RoutersAfter  int    `json:"routers_after"`
	// Moved is how many clients then send through other routers than now.
	Moved      int    `json:"clients_moved"`
	LastRoute  string `json:"lose_last_route"`
	LastBackup string `json:"lose_last_backup"`
}

// JobOutcome is a job's modelled bandwidth now, and during the outage. All but Kept take other jobs' load as firm.
type JobOutcome struct {
	Job    string  `json:"job"`
	Before float64 `json:"before_bytes_per_second"`
	// After is with the files that it has. It is 0 if they cannot all be reached, and Note says why.
	After float64 `json:"after_bytes_per_second"`
	// Replanned is with new files, laid out for the outage.
	Replanned float64 `json:"replanned_bytes_per_second"`
	Loss      float64 `json:"loss"` // from 0 to 1
	// Kept is After over Before, as the range that the two readings of that load leave. It is 0 for a job that stalls.
	Kept job.Gain `json:"kept"`
	Note string   `json:"note,omitempty"`
}

// CutsOff reports whether anybody would lose a last route, or a job or a file system would stop.
func (r *Report) CutsOff() bool {
	return len(r.MetadataLost) > 0 || slices.ContainsFunc(r.Nets, func(n NetOutcome) bool { return n.LastRoute != "" }) ||
		slices.ContainsFunc(r.Jobs, func(j JobOutcome) bool { return j.Before > 0 && j.After == 0 })
}

// WhatIf works out an outage. A server that goes out fails over if the site gives it a partner.
// Jobs come back worst hit first.
func WhatIf(ctx context.Context, before *site.State, outage Outage, jobs []Job) (*Report, error) {
	after, serversOut, err := outage.after(before)
	if err != nil {
		return nil, err
	}
	s := before.Site
	report := &Report{OSTs: []LostOSTs{}, Failovers: failovers(before, after), Nets: netOutcomes(before, after), MetadataLost: []string{}, Jobs: []JobOutcome{}}
	var routers []site.RouterID
	for id := range s.Routers {
		if after.Routers[id] != before.Routers[id] {
			routers = append(routers, site.RouterID(id))
		}
	}
	var servers []string
	for id, out := range serversOut {
		if out {
			servers = append(servers, s.Servers[id].Name)
		}
	}
	report.Routers, report.Servers = route.RouterNames(s, routers), hostlist.Compress(servers)
	for _, fs := range s.Filesystems {
		lost := LostOSTs{Filesystem: fs.Name}
		for _, id := range fs.OSTs {
			if after.OSTs[id].Status != before.OSTs[id].Status {
				lost.Indices = append(lost.Indices, s.OSTs[id].Index)
			}
		}
		if len(lost.Indices) > 0 {
			report.OSTs = append(report.OSTs, lost)
		}
		if slices.ContainsFunc(fs.Metadata, func(id site.ServerID) bool { _, ok := standIn(s, id, serversOut); return !ok }) {
			report.MetadataLost = append(report.MetadataLost, fs.Name)
		}
	}
	for _, j := range jobs {
		outcome, err := judge(ctx, before, after, serversOut, j)
		if err != nil && j.Optional && ctx.Err() == nil {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", j.Name, err)
		}
		report.Jobs = append(report.Jobs, outcome)
	}
	slices.SortStableFunc(report.Jobs, func(a, b JobOutcome) int { return int(1e6*b.Loss) - int(1e6*a.Loss) })
	return report, nil
}

func netOutcomes(before, after *site.State) []NetOutcome {
	s, outcomes := before.Site, []NetOutcome{}
	index, clients := route.NewIndex(s, before.Routes), route.Clients(s)
	for i := range s.Nets {
		net := site.NetID(i)
		outcome := NetOutcome{Net: s.Nets[net].Name, RoutersBefore: len(liveRouters(before, net)), RoutersAfter: len(liveRouters(after, net))}
		if outcome.RoutersAfter == outcome.RoutersBefore {
			continue
		}
		var lastRoute, lastBackup []site.NodeID
		for _, group := range index.Groups(net, clients) {
			had, has := group.Routes.Live(before.Routers), group.Routes.Live(after.Routers)
			if len(before.Routes.Rows[net]) == 0 {
				had, has = outcome.RoutersBefore, outcome.RoutersAfter // the site does not say who uses this net, so anybody may
			}
			if has == 0 && had > 0 {
				lastRoute = append(lastRoute, group.Clients...)
			} else if has == 1 && had > 1 {
				lastBackup = append(lastBackup, group.Clients...)
			}
			if has > 0 && !slices.Equal(group.Routes.Best(before.Routers), group.Routes.Best(after.Routers)) {
				outcome.Moved += len(group.Clients)
			}
		}
		slices.Sort(lastRoute)
		slices.Sort(lastBackup)
		outcome.LastRoute, outcome.LastBackup = route.NodeNames(s, lastRoute), route.NodeNames(s, lastBackup)
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func judge(ctx context.Context, before, after *site.State, serversOut []bool, j Job) (outcome JobOutcome, err error) {
	outcome.Job = j.Name
	if j.Advice == nil {
		j.Advice, err = place.Plan(ctx, before, j.Spec, place.Options{})
		if err != nil {
			return outcome, err
		}
	}
	now, err := score(before, j)
	if err != nil {
		outcome.Note = "it is in trouble already: " + err.Error()
		return outcome, nil
	}
	fs := before.Site.Filesystem(j.Advice.Filesystem)
	then, err := score(after, j)
	outcome.Before, outcome.After = now.Rate, then.Rate
	if err != nil {
		outcome.Note = "it stalls: " + err.Error()
	} else if j.Advice.Abstain && fs != nil {
		// Lustre chose its OSTs, in turn, so only the chance that it has a lost one is known.
		if chance := chanceOfLoss(before, after, fs, j.Advice); chance >= 1 {
			outcome.After, outcome.Note = 0, "it stalls: Lustre has spread its files over OSTs that are out"
		} else if chance > 0 {
			outcome.Note = fmt.Sprintf("Lustre chose its OSTs: it stalls instead if it has one that is out, a chance of up to %.0f%%", max(100*chance, 1))
		}
	}
	cutOff := func(id site.ServerID) bool {
		server, ok := standIn(before.Site, id, serversOut)
		return !ok || unreachable(before, after, server, j)
	}
	if fs != nil && slices.ContainsFunc(fs.Metadata, cutOff) {
		outcome.After, outcome.Loss, outcome.Note = 0, 1, "it stalls: it cannot reach a metadata server"
		return outcome, nil
	}
	if outcome.Before == 0 { // Its files lie wholly on the MDT.
		outcome.Kept = job.Gain{Low: 1, High: 1}
		return outcome, nil
	}
	if outcome.After > 0 {
		outcome.Kept = then.Over(now)
	}
	outcome.Loss, outcome.Replanned = max(1-outcome.After/outcome.Before, 0), outcome.After
	if outcome.Kept.Low < 1 {
		// An outage that leaves no plan at all shows as a bandwidth of 0.
		if advice, err := place.Plan(ctx, after, j.Spec, place.Options{}); err == nil {
			outcome.Replanned = max(advice.Predicted, outcome.After)
			if advice.Abstain {
				outcome.Replanned = max(advice.Default, outcome.After)
			}
		}
	}
	return outcome, ctx.Err()
}

// chanceOfLoss is how many of a job's stripes are expected on OSTs that go out.
func chanceOfLoss(before, after *site.State, fs *site.Filesystem, advice *job.Advice) float64 {
	var lost, stripes int
	for _, id := range fs.OSTs {
		if after.OSTs[id].Status != before.OSTs[id].Status {
			lost++
		}
	}
	for _, file := range advice.Files {
		stripes += len(file.OSTs)
	}
	return float64(lost*max(stripes, 1)) / float64(len(fs.OSTs))
}

// unreachable reports whether one of a job's nodes loses its last route to a server.
func unreachable(before, after *site.State, server site.ServerID, j Job) (lost bool) {
	s := before.Site
	net := s.Servers[server].Net
	if net == site.None {
		return false
	}
	// The planner has read this list already.
	_ = hostlist.Each(j.Spec.Nodes, func(name []byte) {
		if node, ok := s.Node(string(name)); ok && !lost {
			lost = len(after.ClientGateways(nil, node, net)) == 0 && len(before.ClientGateways(nil, node, net)) > 0
		}
	})
	return lost
}

// score is how a job fares with the layouts that it has. Rules lose the routers that are out, as on a server.
func score(state *site.State, j Job) (place.Score, error) {
	if j.Advice.Abstain || len(j.Advice.Files) == 0 {
		return place.EvaluateDefault(state, j.Spec)
	}
	advice := *j.Advice
	advice.Steering = nil
	for _, rule := range j.Advice.Steering {
		rule.Routers = slices.DeleteFunc(slices.Clone(rule.Routers), func(name string) bool {
			id, ok := state.Site.Router(name)
			return !ok || state.Routers[id] != site.RouterUp
		})
		if len(rule.Routers) > 0 {
			advice.Steering = append(advice.Steering, rule)
		}
	}
	return place.Evaluate(state, j.Spec, &advice)
}
