package hook

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/remote"
)

const (
	// tick is how soon a follower notices a refused layout, or that its step has ended.
	tick = 2 * time.Second
	// callsPerSecond bounds what all the followers of one step ask of the controller.
	callsPerSecond = 20
	// quietAfterReport spaces the reports of refusals, for each of which the OSTs are tried.
	quietAfterReport = 10 * time.Second
	// callTimeout is far longer than a hook's deadline, since no task waits for a follower.
	callTimeout = 30 * time.Second
	// minLifetime is how long a step's booking outlives its last call or I/O.
	minLifetime = 10 * time.Minute
)

func (h Hook) followInterval() time.Duration {
	nodes, _ := strconv.Atoi(h.Getenv("SLURM_STEP_NUM_NODES"))
	return max(h.FollowEvery, time.Duration(nodes)*time.Second/callsPerSecond)
}

// startFollower leaves a process behind that is no child of the task's and holds none of its files.
func (h Hook) startFollower() error {
	if h.FollowEvery <= 0 || len(h.Follower) == 0 || h.Getenv("SLURM_TASK_PID") == "" {
		return nil
	}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range descriptors {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	command := exec.Command(h.Follower[0], h.Follower[1:]...)
	// Slurm kills the hook's process group when the hook ends.
	command.SysProcAttr, command.Env = &syscall.SysProcAttr{Setsid: true}, append(os.Environ(), "GOMAXPROCS=1")
	return command.Start()
}

// Follow hands each new advice to the library on this node, and tells the controller at once of an OST that
// refuses files. It ends with the task whose prolog started it, so that it never holds up the end of a step.
func (h Hook) Follow(ctx context.Context) error {
	task, err := strconv.Atoi(h.Getenv("SLURM_TASK_PID"))
	if err != nil || h.checkUser() != nil || h.FollowEvery <= 0 {
		return errors.New("only task-prolog starts this hook")
	}
	interval := h.followInterval()
	// A step's nodes start together, and are not to ask together.
	ask, report := time.Now().Add(interval/2+rand.N(interval)), time.Now()
	for ticks := time.Tick(min(tick, interval)); ; {
		var now time.Time
		select {
		case <-ctx.Done():
			return nil
		case now = <-ticks:
		}
		state, err := h.readState()
		if err != nil || unix.Kill(task, 0) != nil {
			return nil
		}
		if now.After(report) && state.Folder.Refused() {
			// TaskEpilog reports again, so a failure loses nothing. New advice follows a report.
			_ = h.briefly(ctx, func(ctx context.Context, c *remote.Controller) error { return h.report(ctx, c, state) })
			ask, report = now.Add(2*tick), now.Add(quietAfterReport)
		}
		if now.After(ask) {
			ask = now.Add(interval)
			err := h.briefly(ctx, func(ctx context.Context, c *remote.Controller) error { return h.renew(ctx, c, state) })
			if status.Code(err) == codes.NotFound {
				return nil
			}
		}
	}
}

// briefly keeps no connection open, since a large job has a follower on every node.
func (h Hook) briefly(ctx context.Context, call func(context.Context, *remote.Controller) error) error {
	conn, err := h.Client.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	controller := remote.New(conn)
	controller.Once = true
	return call(ctx, controller)
}

func (h Hook) renew(ctx context.Context, controller *remote.Controller, seen *state) error {
	current, err := controller.Current(ctx, seen.Job, h.Getenv("SLURMD_NODENAME"))
	if err != nil || current.Advice.Version <= seen.Version {
		return err
	}
	a, err := h.readHere(seen.Request, allocation.SlurmStep)
	if err != nil {
		return err
	}
	if err := seen.Folder.Publish(h.Library, h.plan(a, current.Advice)); err != nil {
		return err
	}
	state, err := h.lockState(0)
	if err != nil {
		return err
	}
	defer state.close()
	state.Version = current.Advice.Version
	return state.save()
}
