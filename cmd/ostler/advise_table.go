package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/units"
)

// adviceRows is how many files and rules the table shows.
const adviceRows = 8

func printAdviceTable(w io.Writer, a *job.Advice) error {
	table := newTable(w)
	if a.JobID != "" {
		fmt.Fprintf(table, "job\t%s, version %d\n", a.JobID, a.Version)
	}
	verdict := "follow this plan"
	if a.Abstain {
		verdict = "abstain"
	}
	fmt.Fprintf(table, "advice\t%s: %s\n", verdict, a.Reason)
	fmt.Fprintf(table, "gain\t%s\n", a.Gain)
	if a.Gain.High > 1.05*a.Gain.Low {
		fmt.Fprintln(table, "\tThe bandwidths below take other jobs' load as firm; the range covers its giving way too.")
	}
	modelled := a.Predicted > 0 // The model has no bandwidth for files that stay on the MDT.
	if modelled {
		fmt.Fprintf(table, "this plan\t%s, modelled\n", units.Rate(a.Predicted))
		printComparisons(table, a)
		fmt.Fprintf(table, "upper bound\t%s\n", units.Rate(a.UpperBound))
	}
	fmt.Fprintf(table, "bottleneck\t%s\n", a.Bottleneck)
	if a.Writers != "" {
		fmt.Fprintf(table, "writers\t%s\n", shortList(a.Writers))
	}

	fmt.Fprintf(table, "\nRANK\tNODE\tSTRIPES\tSTRIPE SIZE\tOSTS\n")
	for _, file := range a.Files[:min(len(a.Files), adviceRows)] {
		osts := make([]string, len(file.OSTs))
		for i, index := range file.OSTs {
			osts[i] = strconv.Itoa(index)
		}
		count, list := strconv.Itoa(len(osts)), shortList(strings.Join(osts, ","))
		if len(osts) == 0 {
			count, list = "-", "left to Lustre"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", file.Rank, file.Node, count, units.Size(file.StripeSize), list)
	}
	printRest(table, len(a.Files), "files")
	if len(a.Files) > 0 && len(a.Files[0].Components) > 0 {
		fmt.Fprintln(table, "These are for the component with the most data. The whole layout is:", job.Setstripe(a.Files[0].Components))
	}
	if len(a.Steering) > 0 {
		fmt.Fprintf(table, "\nNET\tCLIENTS\tROUTERS\n")
		for _, rule := range a.Steering[:min(len(a.Steering), adviceRows)] {
			fmt.Fprintf(table, "%s\t%s\t%s\n", rule.Net, shortList(rule.Clients), shortList(strings.Join(rule.Routers, ",")))
		}
		printRest(table, len(a.Steering), "rules")
	}
	if a.Explanation != nil && modelled {
		printExplanation(table, a.Explanation)
	}
	return table.Flush()
}

// printComparisons shows what the job gets without the plan.
func printComparisons(table io.Writer, a *job.Advice) {
	usual := units.Rate(a.Default)
	if a.DefaultLayout != "" {
		usual += " on " + a.DefaultLayout
	}
	fmt.Fprintf(table, "default\t%s\n", usual)
	if a.OneStripe > 0 {
		fmt.Fprintf(table, "one stripe\t%s, if the directory has Lustre's own default\n", units.Rate(a.OneStripe))
	}
	if p := a.Plain; p != nil {
		fmt.Fprintf(table, "best plain count\t%s, a gain of %s: %s\n", units.Rate(p.Predicted), p.Gain, p.Command)
		if p.Enough {
			fmt.Fprintln(table, "\tThat is all this job needs.")
		}
	}
}

func printRest(w io.Writer, count int, what string) {
	if count > adviceRows {
		fmt.Fprintf(w, "... %d %s in all; -o json lists them\n", count, what)
	}
}

func shortList(list string) string {
	const width = 56
	if cut := strings.LastIndexByte(list[:min(len(list), width)], ','); len(list) > width && cut > 0 {
		return list[:cut] + ",..."
	}
	return list
}

func printExplanation(table io.Writer, e *job.Explanation) {
	fmt.Fprintf(table, "\nBUSIEST\tBUSY\tAVAILABLE\tOTHERS' LOAD\n")
	for _, busy := range e.Busiest {
		fmt.Fprintf(table, "%s\t%.0f%%\t%s\t%s\n", busy.Resource, 100*busy.Share, units.Rate(busy.Available), units.Rate(busy.Load))
	}
	if len(e.Avoided) > 0 {
		fmt.Fprintf(table, "\nAVOIDED\tWHY\n")
		for _, avoided := range e.Avoided {
			fmt.Fprintf(table, "%s\t%s\n", avoided.What, avoided.Why)
		}
	}
	fmt.Fprintf(table, "\nThe upper bound is %s.\n", e.Bound)
	if e.DefaultBottleneck != "" {
		fmt.Fprintf(table, "The default's bottleneck is %s.\n", e.DefaultBottleneck)
	}
}
