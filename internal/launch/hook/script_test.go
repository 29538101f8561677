package hook

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// The shipped script runs with an empty environment, as Slurm runs it, around programs that misbehave.
func TestTheScriptPassesOnAllOrNothingAndNeverFails(t *testing.T) {
	for name, tt := range map[string]struct{ program, smaller, settings, want string }{
		"the hooks' own program": {program: "echo 'export A=1'", smaller: `echo "export B=$*"`, want: "export B=hook task-prolog\n"},
		"a good program":         {program: `echo "export A=$*"`, want: "export A=hook task-prolog\n"},
		"no program":             {settings: "ostler=/no/such/ostler"},
		"a crash":                {program: "echo 'export A=hal'; kill -9 $$"},
		"a failure":              {program: "echo 'export A=1'; exit 2"},
		"a hang":                 {program: "echo 'export A=1'; trap '' TERM; exec sleep 300", settings: "limit=0.1"},
		"broken settings":        {program: "echo 'export A=1'", settings: "if ("},
		"talkative settings":     {program: "true", settings: "echo export B=2"},
	} {
		dir := t.TempDir()
		settings := "limit=90; ostler=" + dir + "/ostler\n" + tt.settings + "\n"
		files := map[string]string{"ostler": "#!/bin/sh\n" + tt.program + "\n", "slurm.env": settings}
		if tt.smaller != "" {
			files["ostler-hook"] = "#!/bin/sh\n" + tt.smaller + "\n"
		}
		for path, text := range files {
			if err := os.WriteFile(filepath.Join(dir, path), []byte(text), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Symlink(filepath.Join(testenv.Root(t), "deploy/slurm/task-prolog"), dir+"/task-prolog"); err != nil {
			t.Fatal(err)
		}
		command := exec.Command(dir + "/task-prolog")
		command.Env = []string{}
		if got, err := command.Output(); err != nil || string(got) != tt.want {
			t.Errorf("%s: got %q, %v, want %q and status 0", name, got, err, tt.want)
		}
	}
}
