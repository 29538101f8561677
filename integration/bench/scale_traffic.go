package main

import (
	"fmt"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
)

// traffic is what the running jobs write, where their advice says. Shards are too short of CPU to each work it out.
type traffic struct {
	idle *site.State
	// onOSTs has a load for each job, as job_stats needs, and elsewhere the sum for each other resource.
	onOSTs    []simnode.Load
	elsewhere map[site.Resource]float64
}

func (t *traffic) add(spec job.Spec, advice *job.Advice, rate float64) (err error) {
	var score place.Score
	if advice.Abstain {
		score, err = place.EvaluateDefault(t.idle, spec)
	} else {
		score, err = place.Evaluate(t.idle, spec, advice)
	}
	if err != nil {
		return fmt.Errorf("job %s: %w", advice.JobID, err)
	}
	load := simnode.Load{Job: advice.JobID}
	for _, use := range score.Bytes {
		use.Share *= min(rate, score.Rate) / score.Total
		if kind, _ := t.idle.Site.Identify(use.Resource); kind == site.KindOST {
			load.Rates = append(load.Rates, use)
		} else {
			t.elsewhere[use.Resource] += use.Share
		}
	}
	t.onOSTs = append(t.onOSTs, load)
	return nil
}

func (t *traffic) loads() []simnode.Load {
	var rest simnode.Load
	for resource, rate := range t.elsewhere {
		rest.Rates = append(rest.Rates, site.Use{Resource: resource, Share: rate})
	}
	return append(t.onOSTs, rest)
}
