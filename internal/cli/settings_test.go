package cli

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// run runs a program with a daemon, "serve", and an ordinary command, "ask". Each prints its flags.
func run(t *testing.T, file string, environment map[string]string, args string) (status int, output string) {
	t.Helper()
	defer slog.SetDefault(slog.Default())
	path := filepath.Join(t.TempDir(), "settings.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OSTLER_CONFIG", path)
	for name, value := range environment {
		t.Setenv(name, value)
	}
	var out bytes.Buffer
	root := &cobra.Command{Use: "ostler"}
	for _, name := range []string{"serve", "ask"} {
		command := &cobra.Command{Use: name}
		controllers, insecure := command.Flags().StringSlice("controller", nil, ""), command.Flags().Bool("insecure", false, "")
		files := command.Flags().String("data-files", "default", "")
		command.Flags().String("site", "", "")
		command.RunE = func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(&out, *controllers, " ", *insecure, " ", *files)
			return err
		}
		if root.AddCommand(command); name == "serve" {
			Daemon(command, name)
		}
	}
	root.SetArgs(strings.Fields(args))
	root.SetErr(&out)
	return Main(root), out.String()
}

func TestSettings(t *testing.T) {
	type env = map[string]string
	for name, tt := range map[string]struct {
		file   string
		env    env
		args   string
		status int
		want   string
	}{
		"a file":                      {"controller: [a, b]\ninsecure: yes\ndata_files: f\n", nil, "serve", 0, "[a b] true f"},
		"as Windows saves it":         {"\ufeffdata-files: f\r\n", nil, "serve", 0, "[] false f"},
		"only comments":               {"# data-files: f\n", nil, "serve", 0, "[] false default"},
		"the environment outranks it": {"controller: a\n", env{"OSTLER_CONTROLLER": "b,c"}, "serve", 0, "[b c] false default"},
		"a flag outranks both":        {"data-files: f\n", env{"OSTLER_DATA_FILES": "g"}, "serve --data-files h", 0, "[] false h"},
		"a misspelt key":              {"\ndata-fils: f\n", nil, "serve", 2, `settings.yaml:2: data-fils is no setting; did you mean "data-files"?`},
		"a bad value":                 {"insecure: maybe\n", nil, "serve", 2, "settings.yaml:1: insecure:"},
		"a misspelt variable":         {"", env{"OSTLER_INSECRUE": "1"}, "serve", 2, "did you mean OSTLER_INSECURE?"},
		"others' variables":           {"", env{"OSTLER_SERVICE_HOST": "x", "OSTLER_CONTROLLER_PORT": "1", "OSTLER_IO": "x"}, "serve", 0, "[] false default"},
		"a missing file":              {"", nil, "serve --config /no/such.yaml", 2, "/no/such.yaml"},
		"a bad log format":            {"log-format: xml\n", nil, "serve", 2, "neither text nor json"},
		"a command's connection only": {"controller: a\n", env{"OSTLER_DATA_FILES": "g"}, "ask", 0, "[a] false default"},
		"offline, none is read":       {"broken: [", env{"OSTLER_CONTROLLER": "a"}, "ask --site s", 0, "[] false default"},
	} {
		t.Run(name, func(t *testing.T) {
			if status, got := run(t, tt.file, tt.env, tt.args); status != tt.status || !strings.Contains(got, tt.want) {
				t.Errorf("%s: status %d and %q, want %d and %q", tt.args, status, got, tt.status, tt.want)
			}
		})
	}
}
