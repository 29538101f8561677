// Package tally says how many of a job's files got their layouts, and which OSTs refused.
package tally

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
)

// Report says what reading the layouts back showed.
type Report struct {
	Files     int `json:"files"`
	AsPlanned int `json:"as_planned"`
	// Existed counts the files that were there already and have another layout.
	Existed int `json:"existed"`
	// Failed counts the files that were left to Lustre's choice, and Failure is the first reason.
	Failed  int    `json:"failed"`
	Failure string `json:"failure,omitempty"`
	// Deviations holds the files that are not as planned, with the OSTs that they have, if known.
	Deviations  []job.File `json:"deviations,omitempty"`
	RefusedOSTs []int      `json:"refused_osts,omitempty"`
	// Written is for the controller to learn from.
	Written job.Written `json:"-"`
}

// Number writes a count for people: "1,008".
func Number(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// String returns one line, such as "1,006 of 1,008 as planned; 2 existed already".
func (r *Report) String() string {
	line := fmt.Sprintf("%s of %s as planned", Number(r.AsPlanned), Number(r.Files))
	if r.Existed > 0 {
		line += fmt.Sprintf("; %s existed already", Number(r.Existed))
	}
	if r.Failed > 0 {
		line += fmt.Sprintf("; %s left to Lustre (%s)", Number(r.Failed), r.Failure)
	}
	if len(r.RefusedOSTs) > 0 {
		line += "; refused by OST " + strings.Trim(fmt.Sprint(r.RefusedOSTs[:min(len(r.RefusedOSTs), 8)]), "[]")
		if len(r.RefusedOSTs) > 8 {
			line += fmt.Sprintf(" and %d more", len(r.RefusedOSTs)-8)
		}
	}
	return line
}

// Refusing returns those of the suspects that take no new file in the directory given for each. Lustre does not say
// which OST of a list it refused, so each is tried alone, with a file that has no name. It returns those found so far
// when ctx ends, since a system call on Lustre can hang for as long as a server is down.
func Refusing(ctx context.Context, suspects map[int]string) (refusing []int) {
	found := make(chan int, len(suspects))
	go func() {
		defer close(found)
		for _, ost := range slices.Sorted(maps.Keys(suspects)) {
			if ctx.Err() != nil {
				return
			}
			file, err := layout.Volatile(suspects[ost], layout.Exact(0, ost))
			if err == nil {
				file.Close()
			} else if layout.Refused(err) {
				found <- ost
			}
		}
	}()
	for {
		select {
		case ost, more := <-found:
			if !more {
				return refusing
			}
			refusing = append(refusing, ost)
		case <-ctx.Done():
			return refusing
		}
	}
}
