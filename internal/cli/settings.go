package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"ostler.example/ostler/internal/textfile"
)

const (
	// settingsAnnotation is "own" on a command that calls FillSettings itself, because it must outlive a bad file.
	settingsAnnotation = "settings"
	daemonAnnotation   = "daemon"
	settingAnnotation  = "setting"

	configDir = "/etc/ostler/"
)

// connectionSettings are the flags that every command which talks to a controller takes from its surroundings.
var connectionSettings = []string{"controller", "insecure", "tls-ca", "tls-cert", "tls-key", "munge-socket"}

// Settings lets these flags of a command come from the environment and client.yaml, as the connection's do.
// Other flags do not: a variable left in a job's environment must not change what a command is asked to do.
func Settings(command *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(command.Flags().SetAnnotation(name, settingAnnotation, []string{"true"}))
	}
}

// daemonOf returns the long-running command that this one is or belongs to, or nil.
func daemonOf(command *cobra.Command) *cobra.Command {
	for ; command != nil; command = command.Parent() {
		if command.Annotations[daemonAnnotation] != "" {
			return command
		}
	}
	return nil
}

// IsSetting reports whether a command's flag can also come from the environment and a file.
func IsSetting(command *cobra.Command, flag *pflag.Flag) bool {
	if daemon := daemonOf(command); daemon != nil {
		return daemon.LocalFlags().Lookup(flag.Name) != nil && !slices.Contains([]string{"help", "version", "config"}, flag.Name)
	}
	return flag.Annotations[settingAnnotation] != nil ||
		slices.Contains(connectionSettings, flag.Name) && command.Flags().Lookup("controller") != nil
}

// Variable is the environment variable of a setting.
func Variable(name string) string {
	return "OSTLER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// FillSettings gives each setting that is not on the command line its value from the environment, or else
// from the configuration file: --config or $OSTLER_CONFIG, or by default the program's own in /etc/ostler.
func FillSettings(command *cobra.Command) error {
	unset := map[string]*pflag.Flag{}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if IsSetting(command, flag) && !flag.Changed {
			unset[flag.Name] = flag
		}
	})
	daemon := daemonOf(command)
	if offline := command.Flags().Lookup("site"); daemon == nil && (len(unset) == 0 || offline != nil && offline.Changed) {
		return nil // it talks to no controller, so no file of the site's can stop it
	}
	var known []string
	SettingsByFile(command.Root())[settingsFile(command)].VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if err := fillFromEnvironment(unset, known, settingsEverywhere(command.Root())); err != nil {
		return err
	}
	path := os.Getenv("OSTLER_CONFIG")
	if flag := command.Flags().Lookup("config"); flag != nil {
		path = cmp.Or(flag.Value.String(), path)
	}
	err := fillFromFile(unset, known, cmp.Or(path, configDir+settingsFile(command)))
	if err != nil && (path != "" || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if daemon == command {
		return startLogging(command)
	}
	return nil
}

// settingsFile names the file of a command's settings: a daemon's own, or the one that all other commands share.
func settingsFile(command *cobra.Command) string {
	if daemon := daemonOf(command); daemon != nil {
		return daemon.Annotations[daemonAnnotation] + ".yaml"
	}
	return "client.yaml"
}

// SettingsByFile returns all of a program's settings, under the names of their files.
func SettingsByFile(root *cobra.Command) map[string]*pflag.FlagSet {
	files := map[string]*pflag.FlagSet{}
	walk(root, func(command *cobra.Command, flag *pflag.Flag) {
		file := settingsFile(command)
		if files[file] == nil {
			files[file] = pflag.NewFlagSet(file, pflag.ContinueOnError)
		}
		if IsSetting(command, flag) && files[file].Lookup(flag.Name) == nil {
			files[file].AddFlag(flag)
		}
	})
	return files
}

// settingsEverywhere lists every flag of the program, each of which may have a variable that is meant for another command.
func settingsEverywhere(root *cobra.Command) []string {
	names := slices.Concat(connectionSettings, []string{"config"})
	walk(root, func(_ *cobra.Command, flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

func walk(command *cobra.Command, visit func(*cobra.Command, *pflag.Flag)) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) { visit(command, flag) })
	for _, child := range command.Commands() {
		walk(child, visit)
	}
}

func fillFromEnvironment(unset map[string]*pflag.Flag, known, others []string) error {
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(variable, "OSTLER_")
		name := strings.ToLower(strings.ReplaceAll(rest, "_", "-"))
		switch flag := unset[name]; {
		case !ours || value == "":
		case flag != nil:
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("%s=%s: %w; it takes what --%s does", variable, textfile.Quote(value), err, name)
			}
			delete(unset, name)
		case !slices.Contains(others, name):
			// Jobs, tests and Kubernetes set OSTLER_ variables of their own, so only a near miss is a mistake.
			if nearest := textfile.Nearest(name, known); nearMiss(name, nearest) {
				return fmt.Errorf("%s is no setting; did you mean %s?", variable, Variable(nearest))
			}
		}
	}
	return nil
}

// nearMiss reports whether two names differ in at most two neighbouring letters.
func nearMiss(a, b string) bool {
	shorter := min(len(a), len(b))
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return shorter >= 4 && max(len(a), len(b)) <= 2
}

func fillFromFile(unset map[string]*pflag.Flag, known []string, path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	text, err := textfile.Read(path)
	if err != nil || onlyComments(string(text)) {
		return err
	}
	var entries map[string]yaml.Node
	if err := textfile.DecodeYAML(path, text, &entries); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		node, name := entries[key], strings.ToLower(strings.ReplaceAll(key, "_", "-"))
		if !slices.Contains(known, name) {
			return textfile.Errorf(path, node.Line, "%s is no setting; %s", textfile.Quote(key), textfile.Suggest(name, known))
		}
		if flag := unset[name]; flag != nil {
			if err := setFromNode(flag, &node); err != nil {
				return textfile.Errorf(path, node.Line, "%s: %v; it takes what --%s does", key, err, name)
			}
		}
	}
	return nil
}

func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line != "---" && line[0] != '#' {
			return false
		}
	}
	return true
}

func setFromNode(flag *pflag.Flag, node *yaml.Node) error {
	items := []*yaml.Node{node}
	if _, isList := flag.Value.(pflag.SliceValue); isList && node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		value := item.Value
		if item.Kind != yaml.ScalarNode {
			return errors.New("give one plain value")
		} else if item.Tag == "!!null" {
			continue
		}
		if truth, ok := map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[strings.ToLower(value)]; ok && flag.Value.Type() == "bool" {
			value = truth
		}
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return nil
}
