package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
)

// simulatedJob gives simulate the flags with which advise describes a job.
type simulatedJob struct {
	adviseFlags
	all *pflag.FlagSet
	// own names the flags that simulate has only for a job's sake.
	own []string
}

// addTo adds the flags that the command does not have already. It has some for traces too, with other help.
func (j *simulatedJob) addTo(command *cobra.Command) {
	donor := &cobra.Command{}
	j.adviseFlags.addTo(donor)
	j.all = donor.Flags()
	j.all.VisitAll(func(flag *pflag.Flag) {
		if command.Flags().Lookup(flag.Name) == nil {
			command.Flags().AddFlag(flag)
			j.own = append(j.own, flag.Name)
		}
	})
}

// load returns the job. The command's list of strategies is no part of it.
func (j *simulatedJob) load(flags *pflag.FlagSet) (spec job.Spec, origin *job.Source, err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if err == nil && flag.Name != "strategy" && j.all.Lookup(flag.Name) != nil && !slices.Contains(j.own, flag.Name) {
			err = j.all.Set(flag.Name, flag.Value.String())
		}
	})
	if err != nil {
		return job.Spec{}, nil, cli.Usagef("%w", err)
	}
	return j.adviseFlags.load()
}
