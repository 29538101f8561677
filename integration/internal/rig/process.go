// Package rig builds, starts and connects real processes for the integration tests and benchmarks.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Build compiles main packages, named from the module's root such as "cmd/ostler", into dir.
func Build(dir, tags string, packages ...string) error {
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-tags=" + tags, "-o", dir + string(filepath.Separator)}
	for _, name := range packages {
		args = append(args, "ostler.example/ostler/"+name)
	}
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}

// Process is a program that can be stopped and started again. It dies with its parent.
// Its methods are for one goroutine at a time.
type Process struct {
	Path string
	Args []string
	// Env is added to the parent's environment, from which OSTLER_ settings are left out.
	Env []string
	// LogFile collects the output of every run.
	LogFile string

	command *exec.Cmd
	exited  chan struct{}
}

// Start runs the program.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(p.Path, p.Args...)
	command.Env = append(Environment(), p.Env...)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.command, p.exited = command, exited
	go func() {
		_ = command.Wait() // Wait reads the status from ProcessState
		close(exited)
	}()
	return nil
}

// Environment is this process's environment without ostler's own settings.
func Environment() (variables []string) {
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "OSTLER_") {
			variables = append(variables, variable)
		}
	}
	return variables
}

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.command.Process.Pid }

// Running reports whether the program was started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.command != nil
	}
}

// Signal sends a signal, unless the program has exited.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = p.command.Process.Signal(signal) // fails only if it has exited since
	}
}

// Wait returns the exit status once the program has ended, or -1 if a signal ended it.
func (p *Process) Wait() int {
	if p.command == nil {
		return -1
	}
	<-p.exited
	return p.command.ProcessState.ExitCode()
}

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Stop sends SIGTERM and returns the exit status. It kills a program that lingers for a minute.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	defer time.AfterFunc(time.Minute, func() { p.Signal(syscall.SIGKILL) }).Stop()
	return p.Wait()
}

// Log returns all that the program has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
