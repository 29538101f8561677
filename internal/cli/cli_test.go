package cli

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestASecondInterruptEndsACommandThatWaitsForInput(t *testing.T) {
	if os.Getenv("WAIT_FOR_INPUT") != "" {
		root := &cobra.Command{RunE: func(command *cobra.Command, _ []string) error {
			command.Println("waiting")
			_, err := io.ReadAll(os.Stdin)
			return err
		}}
		root.SetArgs([]string{})
		os.Exit(Main(root))
	}
	// While this process catches SIGINT, its child cannot inherit a shell's order to ignore it.
	_, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "WAIT_FOR_INPUT=1")
	_, _ = child.StdinPipe() // a failure shows in Start
	said, _ := child.StderrPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(said).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	go func() {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && child.Process.Signal(os.Interrupt) == nil; {
			time.Sleep(20 * time.Millisecond)
		}
		_ = child.Process.Kill()
	}()
	if err := child.Wait(); child.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGINT {
		t.Errorf("the command ended with %v, want an interrupt", err)
	}
}
