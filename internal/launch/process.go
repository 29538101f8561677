package launch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// signals delivers what was sent to this process on the command's behalf.
type signals chan os.Signal

func catchSignals() signals {
	caught := make(signals, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGXCPU} {
		if !signal.Ignored(s) { // as under nohup, the command then ignores it too
			signal.Notify(caught, s)
		}
	}
	// Otherwise a line of ours to a closed pipe would end this process under its command.
	signal.Notify(make(signals, 1), unix.SIGPIPE)
	return caught
}

// interrupt calls work, ends its context at a signal, and returns that signal or 0.
func (s signals) interrupt(work func(context.Context)) syscall.Signal {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan struct{})
	go func() { defer close(done); work(ctx) }()
	select {
	case <-done:
		return 0
	case caught := <-s:
		cancel()
		<-done
		return caught.(syscall.Signal)
	}
}

// runCommand returns the exit status as a shell would give it.
func (r *Run) runCommand(signals signals) int {
	command := exec.Command(r.Command[0], r.Command[1:]...)
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil // the user's own PATH holds "."
	}
	command.Stdin, command.Stdout, command.Stderr, command.Env = os.Stdin, os.Stdout, os.Stderr, os.Environ()
	for _, v := range r.variables {
		command.Env = append(command.Env, v.Name+"="+v.Value)
	}
	err := command.Start()
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!"
		command = &exec.Cmd{Path: "/bin/sh", Args: append([]string{"sh", command.Path}, r.Command[1:]...),
			Env: command.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		err = command.Start()
	}
	if err != nil {
		r.say("%v", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 127
		}
		return 126
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case caught := <-signals:
			// A terminal sends these to the command itself, and to srun a second interrupt means "abort".
			if keyboard := caught == unix.SIGINT || caught == unix.SIGQUIT; !keyboard || !inForeground() {
				_ = command.Process.Signal(caught) // fails only if it has just ended
			}
		case err := <-ended:
			if command.ProcessState == nil {
				r.say("%v", err)
				return 1
			}
			if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal())
			}
			return command.ProcessState.ExitCode()
		}
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}
