package leader_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// verb is a line of a scenario. In its form, each word in capitals stands for an argument.
type verb struct {
	form string
	run  func(args []string) error
}

var placeholder = regexp.MustCompile(`[A-Z]+`)

func runVerb(verbs []verb, line string) error {
	for _, v := range verbs {
		form := placeholder.ReplaceAllStringFunc(regexp.QuoteMeta(v.form), func(word string) string {
			if word == "TEXT" {
				return "(.+)"
			}
			return `([^ :]+)`
		})
		if parts := compiled(form).FindStringSubmatch(strings.Join(strings.Fields(line), " ")); parts != nil {
			return v.run(parts[1:])
		}
	}
	return errors.New("there is no such command")
}

var forms = map[string]*regexp.Regexp{}

func compiled(form string) *regexp.Regexp {
	if forms[form] == nil {
		forms[form] = regexp.MustCompile("^" + form + "$")
	}
	return forms[form]
}

func (w *world) expand(list string) []string {
	if list == "all" {
		return w.names()
	}
	names, err := hostlist.Expand(list)
	if err != nil {
		w.Fatal(err)
	}
	return names
}

func (w *world) duration(text string) time.Duration {
	length, err := time.ParseDuration(text)
	if err != nil {
		w.Fatal(err)
	}
	return length
}

// each makes a verb that acts on every node of its first argument.
func (w *world) each(act func(name string, args []string)) func([]string) error {
	return func(args []string) error {
		for _, name := range w.expand(args[0]) {
			act(name, args[1:])
		}
		return nil
	}
}

var errNoController = errors.New("the controller is not running")

// ask makes a verb that calls the controller.
func (w *world) ask(call func(ctx context.Context, args []string) (any, error)) func([]string) error {
	return func(args []string) error {
		if w.leader == nil {
			return errNoController
		}
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second+30*w.commandTime)
		defer cancel()
		_, err := call(ctx, args)
		return err
	}
}

func (w *world) do(line string) error {
	w.note("> %s", line)
	return runVerb(append(append(w.faults(), w.orders()...), w.assertions()...), line)
}

func (w *world) faults() []verb {
	return []verb{
		{"wait TIME", func(args []string) error { w.wait(w.duration(args[0])); return nil }},
		{"start controller", func([]string) error { w.startLeader(); return nil }},
		{"kill controller", func([]string) error { w.stopLeader(); return nil }},
		{"routers report every TIME", func(args []string) error { w.routerInterval = w.duration(args[0]); return nil }},
		{"commands take TIME", func(args []string) error { w.commandTime = w.duration(args[0]); return nil }},
		{"start agents NODES", w.each(func(name string, _ []string) { w.startAgent(name) })},
		{"kill agents NODES", w.each(func(name string, _ []string) { w.stopAgent(name) })},
		{"delay NODES by TIME", w.each(func(name string, args []string) { w.hub.setDelay(name, w.duration(args[0])) })},
		{"power off NODES", w.each(func(name string, _ []string) {
			w.broke(w.node(name))
			w.node(name).SetSilent(true)
			w.stopAgent(name)
		})},
		{"power on NODES", w.each(func(name string, _ []string) {
			w.node(name).SetSilent(false)
			w.startAgent(name)
		})},
		{"unplug ROUTERS from NET", w.each(func(name string, args []string) { w.plug(name, args[0], false) })},
		{"plug ROUTERS into NET", w.each(func(name string, args []string) { w.plug(name, args[0], true) })},
		{"stop ROUTERS forwarding", w.each(func(name string, _ []string) { w.node(name).SetBlackHole(true) })},
		{"let ROUTERS forward", w.each(func(name string, _ []string) {
			w.broke(w.node(name)) // a node may have relied on it until now
			w.node(name).SetBlackHole(false)
		})},
		{"on NODE run lnetctl TEXT", func(args []string) error {
			output, err := w.node(args[0]).Run(w.Context(), "lnetctl", strings.Fields(args[1])...)
			return errors.Join(err, output.Err())
		}},
	}
}

func (w *world) plug(router, net string, up bool) {
	for _, nid := range w.node(router).NIDs {
		if strings.HasSuffix(nid, "@"+net) {
			if !up {
				w.broke(w.node(router))
			}
			w.node(router).SetLink(nid, up)
		}
	}
}

func (w *world) orders() []verb {
	freeze := func(frozen bool) func([]string) error {
		return w.ask(func(ctx context.Context, _ []string) (any, error) {
			return w.routes.SetFrozen(ctx, &pb.SetFrozenRequest{Frozen: frozen})
		})
	}
	return []verb{
		{"apply on NODES", w.ask(func(ctx context.Context, args []string) (any, error) {
			return w.routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true, Nodes: strings.TrimPrefix(args[0], "all")})
		})},
		{"freeze", freeze(true)},
		{"thaw", freeze(false)},
		{"drain ROUTERS", w.ask(func(ctx context.Context, args []string) (any, error) {
			return w.routes.Drain(ctx, &pb.DrainRequest{Routers: args[0]})
		})},
		{"undrain ROUTERS", w.ask(func(ctx context.Context, args []string) (any, error) {
			return w.routes.Undrain(ctx, &pb.UndrainRequest{Routers: args[0]})
		})},
		{"plan POLICY", w.ask(func(ctx context.Context, args []string) (any, error) {
			return w.routes.ApplyPlan(ctx, &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_Policy{Policy: args[0]}})
		})},
		{"roll back", w.ask(func(ctx context.Context, _ []string) (any, error) {
			return w.routes.Rollback(ctx, &pb.RollbackRequest{})
		})},
		{"steer JOB on CLIENTS to NET through ROUTERS for TIME", w.ask(func(ctx context.Context, args []string) (any, error) {
			rules := []job.Steering{{Net: args[2], Clients: args[1], Routers: w.expand(args[3])}}
			return nil, w.leader.Steer(ctx, args[0], rules, w.duration(args[4]))
		})},
		{"end JOB", w.ask(func(_ context.Context, args []string) (any, error) {
			w.leader.Unsteer(args[0])
			return nil, nil
		})},
		{"refused: TEXT => TEXT", func(args []string) error {
			if err := w.do(args[0]); err == nil || !strings.Contains(err.Error(), args[1]) {
				return fmt.Errorf("the answer was: %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		}},
	}
}
