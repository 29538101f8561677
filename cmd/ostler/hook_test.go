package main

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch/hookcmd"
)

// A key that ostler-hook did not know would make it refuse the site's file, and leave every job without advice.
func TestTheHooksProgramKnowsEveryKeyOfTheClientsFile(t *testing.T) {
	keys := func(root *cobra.Command) (names []string) {
		cli.SettingsByFile(root)["client.yaml"].VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		return names
	}
	if got, want := keys(hookcmd.NewRoot()), keys(newRoot()); !slices.Equal(got, want) {
		t.Errorf("ostler-hook knows %v, want %v", got, want)
	}
}
