package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/units"
)

// announce says what the advice is worth, and what would defeat it.
func (r *Run) announce() {
	switch {
	case r.advice.Abstain && r.plan(r.advice).Guesses():
		r.say("files of unknown size get a progressive layout, on OSTs of Lustre's choice: %s", r.advice.Reason)
		return
	case r.advice.Abstain:
		r.say("setting no layouts: %s", r.advice.Reason)
		return
	}
	r.say("%s modelled; the gain over Lustre's default is %s", units.Rate(r.advice.Predicted), r.advice.Gain)
	for _, warning := range slices.Concat(r.advice.Warnings, warnings(r.Command, r.templates, r.spec.Pattern)) {
		r.say("warning: %s", warning)
	}
}

// ior is the options of an IOR command.
type ior []string

// findIOR returns what follows the program in a command that runs IOR.
func findIOR(command []string) (ior, bool) {
	at := slices.IndexFunc(command, func(word string) bool { return strings.EqualFold(filepath.Base(word), "ior") })
	return command[at+1:], at >= 0
}

// has reports whether a switch is given: alone, in a bundle such as -wFEk, or as a directive of -O.
func (options ior) has(letter byte, directive string) bool {
	return slices.ContainsFunc(options, func(word string) bool {
		bundle := len(word) > 1 && word[0] == '-' && strings.Trim(word[1:], "BcCeEFgHIkKmnpPqrRuvVwWxYyzZ") == ""
		return bundle && strings.IndexByte(word, letter) > 0 || strings.Contains(strings.ToLower(word), directive+"=1")
	})
}

// setsLayouts reports whether IOR is given Lustre options of its own.
func (options ior) setsLayouts() bool {
	return slices.ContainsFunc(options, func(word string) bool {
		word = strings.ToLower(strings.ReplaceAll(word, ".", ""))
		return strings.Contains(word, "lustrestripe") || strings.Contains(word, "lustrepool")
	})
}

// warnings lists what in a command would defeat the layouts.
func warnings(command []string, templates names.Set, pattern job.Pattern) []string {
	options, found := findIOR(command)
	template := templates[0]
	switch {
	case found && options.setsLayouts():
		return []string{"with its own Lustre options IOR sets the layouts itself, and ostler leaves them alone"}
	case !found, len(templates) > 1, template.Has(names.Wildcard), template.Directories():
		return nil
	}
	var list []string
	warn := func(applies bool, warning string) {
		if applies {
			list = append(list, warning)
		}
	}
	perProcess := options.has('F', "fileperproc")
	warn(perProcess && pattern != job.FilePerProcess, "with -F, IOR writes a file for each rank; end the template with .{rank:08}")
	warn(!perProcess && pattern == job.FilePerProcess, "without -F, IOR writes one shared file; add -F, or take {rank} out of the template")
	warn(options.has('u', "uniquedir") && !strings.Contains(template.String(), "/{rank}/"), "with -u, IOR gives each rank a directory; write the template like dir/{rank}/name.{rank:08}")
	warn(options.has('m', "multifile") && !template.Has(names.Dump), "with -m, IOR numbers each repetition's files; end the template with .{dump}")
	return list
}
