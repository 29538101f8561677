// Package clitest keeps the manual in step with a program's commands.
package clitest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/testenv"
)

// Reference returns a page that describes every command of a program.
func Reference(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# `%s` reference\n\nGenerated from the program by `OSTLER_TEST_UPDATE=1 go test ./cmd/...`. "+
		"A flag marked † is a [setting](install.md#settings).\n", root.Name())
	if root.HasSubCommands() && !root.Runnable() {
		fmt.Fprint(&page, "A command marked ‡ takes the [connection flags](security.md#connecting).\n")
	}
	describe(&page, root)
	return page.String()
}

var connection = regexp.MustCompile(`^(controller|insecure|munge-socket|tls-ca|tls-cert|tls-key)$`)

func describe(page *strings.Builder, command *cobra.Command) {
	connects := command.HasParent() && command.Flags().Lookup("controller") != nil
	fmt.Fprintf(page, "\n## %s\n\n", command.CommandPath())
	if command.Long == "" {
		fmt.Fprintf(page, "%s.\n", command.Short)
	} else {
		fmt.Fprintf(page, "```text\n%s\n```\n", strings.TrimSpace(command.Long))
	}
	if command.Runnable() {
		fmt.Fprintf(page, "\nUsage: `%s`%s\n", command.UseLine(), map[bool]string{true: " ‡"}[connects])
	}
	header := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || connects && connection.MatchString(flag.Name) {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		standard := "`" + flag.DefValue + "`"
		if regexp.MustCompile(`^(|0|0s|false|\[\])$`).MatchString(flag.DefValue) {
			standard = ""
		}
		fmt.Fprintf(page, "%s| `%s`%s | %s | %s |\n", header, strings.TrimSpace("--"+flag.Name+" "+strings.ToUpper(argument)),
			map[bool]string{true: " †"}[cli.IsSetting(command, flag)], standard, strings.ReplaceAll(usage, "|", `\|`))
		header = ""
	})
	for _, child := range command.Commands() {
		if !child.Hidden {
			describe(page, child)
		}
	}
}

// CheckDocs fails if a command line in the manual names a command or flag that the program lacks.
func CheckDocs(t *testing.T, newRoot func() *cobra.Command) {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(t), "docs/*.md"))
	line := regexp.MustCompile(`(?m)^ *(?:[\w-]*[$#] )(?:sudo )?` + newRoot().Name() + ` ([^|>;&#\n]*)`)
	checked := 0
	for _, path := range append(pages, filepath.Join(testenv.Root(t), "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range line.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\\\n", " "), -1) {
			if err := checkWords(newRoot(), strings.Fields(match[1])); err != nil {
				t.Errorf("%s: %s: %v", filepath.Base(path), strings.TrimSpace(match[0]), err)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Error("the manual shows no command of this program")
	}
}

func checkWords(root *cobra.Command, words []string) error {
	root.InitDefaultCompletionCmd()
	command, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	if !command.Runnable() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		return fmt.Errorf("no command %q", rest[0])
	}
	for _, word := range rest {
		if word == "--" {
			break
		}
		name, isFlag := strings.CutPrefix(word, "--")
		name, _, _ = strings.Cut(name, "=")
		if isFlag && command.Flag(name) == nil && name != "help" && name != "version" {
			return fmt.Errorf("no flag --%s", name)
		}
	}
	return nil
}
