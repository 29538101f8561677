//go:build manual

package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// A program built with the tag "manual" writes its man pages, completions and configuration files
// into the folder named by its one argument. The packages are made from these, so they cannot drift from the flags.
func init() {
	instead = func(root *cobra.Command) error {
		if len(os.Args) != 2 {
			return errors.New("give the folder to write into")
		}
		dir := os.Args[1]
		root.DisableAutoGenTag = true
		in := func(suffix string) string { return filepath.Join(dir, root.Name()+suffix) }
		errs := []error{
			doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "ostler " + root.Version, Manual: "ostler"}, dir),
			root.GenBashCompletionFileV2(in(".bash"), true),
			root.GenZshCompletionFile(in(".zsh")),
			root.GenFishCompletionFile(in(".fish"), true),
		}
		for file, flags := range SettingsByFile(root) {
			errs = append(errs, os.WriteFile(filepath.Join(dir, file), []byte(commented(flags)), 0o644))
		}
		return errors.Join(errs...)
	}
}

func commented(flags *pflag.FlagSet) string {
	var text strings.Builder
	text.WriteString("# Each key is a flag of the same name. A flag, or a variable such as OSTLER_TLS_CA for tls-ca,\n" +
		"# outranks this file. The values shown are the defaults.\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		value := flag.DefValue
		if flag.Value.Type() == "string" {
			value = fmt.Sprintf("%q", value)
		}
		fmt.Fprintf(&text, "\n## %s\n#%s: %s\n", usage, flag.Name, value)
	})
	return text.String()
}
