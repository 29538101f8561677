package leader

import (
	"context"
	"time"

	"ostler.example/ostler/controller/internal/routing"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// routesDriver keeps routers' health, route plans and steering.
type routesDriver struct {
	loop    *Loop
	manager *routing.Manager
	changes uint64
}

func openRoutes(ctx context.Context, e env, telemetry *telemetryDriver) (*routesDriver, error) {
	m, err := routing.Open(ctx, routing.Config{
		Site: e.Site, Store: e.Store, Term: e.Term, Send: e.Loop.Send, Measured: telemetry.measured, Metrics: e.Metrics, Log: e.Log,
		Options: e.Routing, RedialTime: telemetry.redialTime(),
	})
	if err != nil {
		return nil, err
	}
	e.Loop.tasks.Go(func() { m.Run(ctx) })
	return &routesDriver{loop: e.Loop, manager: m}, nil
}

func (d *routesDriver) service() pb.RouteServiceServer { return d.manager }

func (d *routesDriver) register(_ time.Time, registration *pb.Registration) {
	d.manager.Register(registration)
}

func (d *routesDriver) report(_ time.Time, node string, report *pb.Report) {
	d.manager.Report(node, report)
}

func (d *routesDriver) disconnect(_ time.Time, node string) { d.manager.Disconnect(node) }

// overlay sets a state's routers and routes to those in force. Any goroutine may call it.
func (d *routesDriver) overlay(state *site.State) { d.manager.Overlay(state) }

// record adds a line to the record of changes, and calls done on the loop once that is stored.
func (d *routesDriver) record(_ time.Time, who, what string, done func(time.Time, error)) {
	d.loop.tasks.Go(func() {
		err := d.manager.Record(d.loop.ctx, who, what)
		d.loop.Post(func(now time.Time) { done(now, err) })
	})
}

// revision rises whenever overlay would give something new. Call it on the loop.
func (d *routesDriver) revision() uint64 {
	select {
	case <-d.manager.Changed():
		d.changes++
	default:
	}
	return d.changes
}

func (d *routesDriver) summary() routing.Summary { return d.manager.Summary() }

func (d *routesDriver) canSteer() error { return d.manager.CanSteer() }

func (d *routesDriver) steered(jobID string) bool { return d.manager.Steered(jobID) }

func (d *routesDriver) unsteer(_ time.Time, jobID string) { d.manager.Unsteer(jobID) }

// steer sets a job's rules, and calls done on the loop once the servers have read them back or have failed to.
func (d *routesDriver) steer(_ time.Time, jobID string, rules []job.Steering, lifetime time.Duration, done func(time.Time, error)) {
	d.loop.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(d.loop.ctx, 90*time.Second)
		defer cancel()
		err := d.manager.Steer(ctx, jobID, rules, lifetime)
		d.loop.Post(func(now time.Time) { done(now, err) })
	})
}
