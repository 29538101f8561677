package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func (d *demo) introduce(siteFile []byte) {
	s := d.site
	d.say("Site %s: %s (%s), %s, %s.", s.Name, counted(len(s.Nodes), "node"), s.Fabric.Kind(), counted(len(s.Routers), "router"), counted(len(s.OSTs), "OST"))
	if guesses := guessesIn(string(siteFile)); guesses != "" {
		d.say("%s", wrap(guesses))
	}
	d.say("The controller and the agents are real; the nodes' files and tools are simulated.\n")
}

// guessesIn returns what the comment at the top of a site file says from "Guess" on.
func guessesIn(siteFile string) string {
	var comment []string
	for line := range strings.Lines(siteFile) {
		text, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		comment = append(comment, strings.Fields(text)...)
	}
	at := slices.IndexFunc(comment, func(word string) bool { return strings.HasPrefix(word, "Guess") })
	if at < 0 {
		return ""
	}
	return strings.Join(comment[at:], " ")
}

func (d *demo) tell(ctx context.Context) error {
	if err := d.startAgents(ctx); err != nil {
		return err
	}
	j, err := d.showAdvice(ctx)
	if err != nil {
		return err
	}
	if id, ok := d.victim(j, site.KindRouter); ok {
		return d.showRouterLoss(ctx, j, site.RouterID(id))
	}
	if id, ok := d.victim(j, site.KindOST); ok {
		if err := d.showOSTLoss(ctx, j, site.OSTID(id)); err != nil {
			return err
		}
		d.setOST(site.OSTID(id), site.OSTActive)
		if err := d.release(ctx, j.id); err != nil {
			return err
		}
		return d.showSlowOST(ctx)
	}
	d.say("\n3. This site has no router or OST that its jobs could do without, so none is made to fail.")
	return nil
}

// showAdvice submits three jobs, and returns the last, which it leaves running. Each finds the machine idle:
// on one that another job has filled, the default does so badly that the gain would flatter.
func (d *demo) showAdvice(ctx context.Context) (last *runningJob, err error) {
	filesystem, size := d.largestFilesystem(), min(512, len(d.compute)/8)
	input := d.newSpec(filesystem, 0.7, size/4)
	input.Direction = string(site.Read)
	output := d.newSpec(filesystem, 0.3, 2*size)
	output.Writers = max(1, size/4)
	checkpoint := d.newSpec(filesystem, 0, size)

	d.say("\n2. Three jobs in turn ask which OSTs of %s to use. Bandwidths are modelled.\n", filesystem.Name)
	table := tabwriter.NewWriter(d.config.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "   JOB\tI/O\tLUSTRE'S DEFAULT\tADVISED\tGAIN\tLIMITED BY")
	for _, asked := range []struct {
		id   string
		spec job.Spec
	}{{"input", input}, {"output", output}, {"checkpoint", checkpoint}} {
		if last != nil {
			if err := d.release(ctx, last.id); err != nil {
				return nil, err
			}
		}
		last, err = d.submit(ctx, asked.id, asked.spec)
		if err != nil {
			return nil, err
		}
		advice, gain := d.adviceOf(last), "none"
		if !advice.Abstain {
			gain = advice.Gain.String()
		}
		fmt.Fprintf(table, "   %s\t%s\t%s\t%s\t%s\t%s\n", last.id, describe(asked.spec), units.Rate(advice.Default), units.Rate(rateOf(advice)), gain, advice.Bottleneck)
	}
	return last, table.Flush()
}

func describe(spec job.Spec) string {
	nodes, _, _, _ := spec.Count()
	switch {
	case spec.Writers > 0:
		return fmt.Sprintf("any %d of %s write", spec.Writers, counted(nodes, "node"))
	case spec.Direction == string(site.Read):
		return "reads on " + counted(nodes, "node")
	}
	return "writes on " + counted(nodes, "node")
}

func (d *demo) showRouterLoss(ctx context.Context, j *runningJob, id site.RouterID) error {
	name := d.site.Routers[id].Name
	// The controller can miss only a router that it has heard from.
	if err := await(ctx, name+" reports", func(ctx context.Context) bool { return d.routerStatus(ctx, name).GetReporting() }); err != nil {
		return err
	}
	d.say("\n3. Router %s, which job %s uses, loses power.", name, j.id)
	return d.showPush(ctx, j, func() { d.setRouter(ctx, id, site.RouterDown) }, func(ctx context.Context, _ *job.Advice) bool {
		state := d.routerStatus(ctx, name).GetState()
		return state != "" && state != string(site.RouterUp)
	})
}

// routerStatus returns nil if the controller does not answer.
func (d *demo) routerStatus(ctx context.Context, name string) *pb.RouterStatus {
	response, _ := d.routes.ListRouters(ctx, &pb.ListRoutersRequest{})
	for _, router := range response.GetRouters() {
		if router.GetName() == name {
			return router
		}
	}
	return nil
}

func (d *demo) showOSTLoss(ctx context.Context, j *runningJob, id site.OSTID) error {
	d.say("\n3. This site has no router to spare, so %s, which job %s uses, fails.", d.site.Describe(d.site.Resource(site.KindOST, int(id))), j.id)
	return d.showPush(ctx, j, func() { d.setOST(id, site.OSTInactive) }, func(_ context.Context, advice *job.Advice) bool {
		return !slices.ContainsFunc(advice.Files, func(file job.File) bool { return slices.Contains(file.OSTs, d.site.OSTs[id].Index) })
	})
}

// showPush makes a fault, and waits until a job's watcher has new advice that heeds it.
func (d *demo) showPush(ctx context.Context, j *runningJob, fault func(), heeds func(context.Context, *job.Advice) bool) error {
	before, began := d.adviceOf(j), time.Now()
	fault()
	var after *job.Advice
	if err := await(ctx, "job "+j.id+" is pushed new advice", func(ctx context.Context) bool {
		after = d.adviceOf(j)
		return after.Version > before.Version && heeds(ctx, after)
	}); err != nil {
		return err
	}
	reason, _, _ := strings.Cut(after.Reason, "; ")
	d.say("   After %.1f s the job is pushed new advice: %s.", time.Since(began).Seconds(), reason)
	if after.Abstain {
		d.say("   Its next checkpoint is left to Lustre's default, at %s (modelled).", units.Rate(after.Default))
	} else {
		d.say("   Its next checkpoint gets %s, where the default would now get %s (modelled).", units.Rate(after.Predicted), units.Rate(after.Default))
	}
	return nil
}

// counted writes "1 node" or "27,648 nodes".
func counted(count int, noun string) string {
	digits := fmt.Sprint(count)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	if count == 1 {
		return digits + " " + noun
	}
	return digits + " " + noun + "s"
}

// wrap breaks text into lines that fit a terminal.
func wrap(text string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= 96 {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}
