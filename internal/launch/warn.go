package launch

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/units"
)

// announce says what the advice is worth, and what would defeat it.
func (r *Run) announce() {
	if r.advice.Abstain {
		r.say("creating nothing: %s", r.advice.Reason)
		return
	}
	r.say("%s modelled, against %s with Lustre's default", units.Rate(r.advice.Predicted), units.Rate(r.advice.Default))
	for _, warning := range slices.Concat(r.advice.Warnings, warnings(r.Command, r.template, r.spec.Pattern)) {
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

// breaksOnExistingFiles fails for a command that is known to create its files exclusively.
func breaksOnExistingFiles(command []string, template names.Template) error {
	options, found := findIOR(command)
	exclusive := func(word string) bool {
		word = strings.ToLower(strings.ReplaceAll(word, ".", ""))
		return strings.Contains(word, "lustrestripe") || strings.Contains(word, "lustrepool")
	}
	if found && !template.Directories() && slices.ContainsFunc(options, exclusive) {
		return errors.New("IOR's own Lustre options make it create its files exclusively, which fails on a pre-created file; remove them")
	}
	return nil
}

// warnings lists what in a command would defeat the layouts, or be broken by them.
func warnings(command []string, template names.Template, pattern job.Pattern) []string {
	options, found := findIOR(command)
	if template.Directories() {
		return []string{"a pre-created directory fails a mkdir that wants a new one"}
	}
	if !found {
		return []string{"a pre-created file or directory fails an exclusive create (O_EXCL, mkdir), and loses its layout if it is removed or replaced"}
	}
	var list []string
	warn := func(applies bool, warning string) {
		if applies {
			list = append(list, warning)
		}
	}
	perProcess := options.has('F', "fileperproc")
	warn(!options.has('E', "useexistingtestfile"), "without -E, IOR removes the files before it writes, and their layouts with them; add -E -k")
	warn(!options.has('k', "keepfile"), "without -k, IOR removes the files after one repetition, and their layouts with them; add -E -k")
	warn(perProcess && pattern != job.FilePerProcess, "with -F, IOR writes a file for each rank; end the template with .{rank:08}")
	warn(!perProcess && pattern == job.FilePerProcess, "without -F, IOR writes one shared file; add -F, or take {rank} out of the template")
	warn(options.has('u', "uniquedir") && !strings.Contains(template.String(), "/{rank}/"), "with -u, IOR gives each rank a directory; write the template like dir/{rank}/name.{rank:08}")
	warn(options.has('m', "multifile") && !template.Has(names.Dump), "with -m, IOR numbers each repetition's files; end the template with .{dump}")
	return list
}
