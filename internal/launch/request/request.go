// Package request reads what a user says about a job's I/O: as flags, in a job's comment, or in a variable.
package request

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

// Request is a job's I/O, without its nodes.
type Request struct {
	// Files holds the templates. With none, any file may get a layout.
	Files                                  []string
	Filesystem, Pattern, Pool              string
	Size, TransferSize                     string
	StripeCount, SharedFiles, RanksPerNode int
	Strided, Steer                         bool
	Dump                                   int
	// MinGain is 0 where the controller's holds, and job.AnyGain where the user gave 0.
	MinGain float64
	// Writers is not among the flags, since only a launcher can move ranks.
	Writers int
}

// AddFlags adds the flags, whose names are also the keys that Parse takes.
func (r *Request) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&r.Files, "files", nil, "`template` of the names of the files that matter, such as 'out/data.{rank:08}'; may be repeated (default: any file)")
	flags.StringVar(&r.Size, "size", "", "the `bytes` that each rank writes in one dump (default: unknown, and planned for as "+guessedSize+")")
	flags.StringVar(&r.Pattern, "pattern", "", "file-per-process, shared-file or single-writer (default: as the template suggests)")
	flags.StringVar(&r.Filesystem, "filesystem", "", "the Lustre file system's `name` (default: that of the files' mount)")
	flags.StringVar(&r.Pool, "pool", "", "stay within this OST pool")
	flags.StringVar(&r.TransferSize, "transfer-size", "", "the `bytes` of one write")
	flags.IntVar(&r.StripeCount, "stripe-count", 0, "stripes for each file (default: chosen)")
	flags.IntVar(&r.SharedFiles, "shared-files", 0, "split the ranks among this many shared files")
	flags.IntVar(&r.RanksPerNode, "ranks-per-node", 0, "ranks on each node (default: the scheduler's)")
	flags.IntVar(&r.Dump, "dump", 0, "the `number` that {dump} stands for where paths are listed; any dump gets its layouts")
	flags.BoolVar(&r.Strided, "strided", false, "ranks take turns in the shared file")
	flags.BoolVar(&r.Steer, "steer", false, "ask for idle routers")
	flags.Func("min-gain", "set no layouts below this modelled `gain` over Lustre's default, such as 5%; 0 never abstains (default: the controller's)", r.setMinGain)
}

func (r *Request) setMinGain(text string) (err error) {
	if strings.HasSuffix(text, "%") {
		r.MinGain, err = job.ParseGain(text)
		return err
	}
	r.MinGain, err = strconv.ParseFloat(text, 64)
	if r.MinGain <= 0 {
		r.MinGain = job.AnyGain
	}
	return err
}

// guessedSize is what a rank is planned to write if the user does not say.
const guessedSize = "1GiB"

// Keys of a job's notes at the controller.
const (
	// NoteText holds the request as a hook found it.
	NoteText = "request"
	// NoteProblem says why the hooks could not help, if the user can mend that.
	NoteProblem = "problem"
	// NoteFiles holds the templates, with their directory, as names.Set writes them.
	NoteFiles = "files"
)

// MaxLength bounds the text of a request.
const MaxLength = 1536

var (
	marked = regexp.MustCompile(`(?i)(?:^|[\s;,])ostler:((?:[^;'"]|'[^']*'|"[^"]*"|['"])*)`)
	word   = regexp.MustCompile(`(?:[^\s'"]|'[^']*'|"[^"]*"|['"])+`)
	quoted = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
)

// InComment returns the request in a job's comment: from "ostler:" to a semicolon or the end.
func InComment(comment string) (text string, found bool) {
	match := marked.FindStringSubmatch(comment)
	if match == nil {
		return "", false
	}
	return strings.TrimSpace(match[1]), true
}

// Parse reads a request such as "files='my run/data.{rank}' size=2GiB strided".
func Parse(text string) (Request, error) {
	var r Request
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	r.AddFlags(flags)
	if len(text) > MaxLength {
		return r, fmt.Errorf("the request is longer than %d bytes", MaxLength)
	}
	for _, item := range word.FindAllString(strings.TrimPrefix(strings.TrimSpace(text), "ostler:"), -1) {
		if strings.ContainsAny(quoted.ReplaceAllString(item, ""), `'"`) {
			return r, fmt.Errorf("a quote in %.60q is never closed", item)
		}
		key, value, hasValue := strings.Cut(quoted.ReplaceAllString(item, "$1$2"), "=")
		flag := flags.Lookup(strings.ReplaceAll(strings.TrimLeft(key, "-"), "_", "-"))
		switch {
		case key == "writers":
			return r, errors.New("a hook cannot move ranks; use ostler run --writers")
		case flag == nil:
			var keys []string
			flags.VisitAll(func(f *pflag.Flag) { keys = append(keys, f.Name) })
			return r, fmt.Errorf("the key %.40q is unknown; %s", key, textfile.Suggest(key, keys))
		case !hasValue:
			value = flag.NoOptDefVal
		}
		if value == "" || flag.Value.Set(value) != nil {
			return r, fmt.Errorf("%.60q has no valid value; write it like files=out/data.{rank} size=2GiB stripe-count=4", item)
		}
	}
	return r, nil
}

// Templates reads the templates, taking relative ones from the absolute directory dir.
func (r Request) Templates(dir string) (names.Set, error) { return names.NewSet(r.Files, dir) }

// SizeKnown reports whether the user has said how large the files are, or how wide they are to be.
func (r Request) SizeKnown() bool { return r.Size != "" || r.StripeCount != 0 }

// PatternUnknown reports whether nothing that the user said tells how the ranks share files.
func (r Request) PatternUnknown(templates names.Set) bool {
	first := templates[0]
	return r.Pattern == "" && r.SharedFiles == 0 && !r.Strided && first.Has(names.Wildcard) && !first.Has(names.Rank, names.File, names.Subfile, names.Node)
}

// Spec returns what to ask the controller. Its file system is the request's, and may be empty.
func (r Request) Spec(templates names.Set, a allocation.Allocation) (spec job.Spec, err error) {
	spec = job.Spec{
		Filesystem: "any", Nodes: hostlist.Compress(a.Nodes), Pattern: job.Pattern(r.Pattern), Pool: r.Pool,
		StripeCount: r.StripeCount, SharedFiles: r.SharedFiles, Strided: r.Strided, Steer: r.Steer, Writers: r.Writers, MinGain: r.MinGain,
		SizeUnknown: !r.SizeKnown(),
	}
	spec.BytesPerRank, err = units.ParseSize(cmp.Or(r.Size, guessedSize))
	if err != nil {
		return spec, fmt.Errorf("size: %w", err)
	}
	if r.TransferSize != "" {
		spec.TransferSize, err = units.ParseSize(r.TransferSize)
		if err != nil {
			return spec, fmt.Errorf("transfer-size: %w", err)
		}
	}
	if r.RanksPerNode != 0 {
		a = a.WithTasks(r.RanksPerNode)
	}
	most := slices.Max(a.Tasks)
	switch {
	case r.PerNode(templates):
		spec.RanksPerNode, spec.BytesPerRank = 1, spec.BytesPerRank*int64(max(1, min(most, int((1<<62)/max(1, spec.BytesPerRank)))))
	case most == slices.Min(a.Tasks) || r.Writers > 0:
		spec.RanksPerNode = most
	default:
		spec.TasksPerNode = a.TasksPerNode()
	}
	if a.Cyclic {
		spec.Distribution = job.Cyclic
	}
	if r.Pattern == "" {
		spec.Pattern = job.FilePerProcess
		if r.SharedFiles > 0 || !templates[0].Has(names.Rank, names.File, names.Subfile, names.Node, names.Wildcard) {
			spec.Pattern = job.SharedFile
		}
	}
	_, _, _, err = spec.Count()
	spec.Filesystem = r.Filesystem
	return spec, err
}

// Plan returns what the library is to do with an advice.
func (r Request) Plan(templates names.Set, advice *job.Advice) library.Plan {
	// A user who sets a least gain wants no layouts below it, not even for files of unknown size.
	settled := r.SizeKnown() || advice.Abstain && r.MinGain > 0 || !advice.Abstain && advice.Learned != ""
	return library.Plan{Advice: advice, Templates: templates, SizeKnown: settled, Pool: r.Pool}
}

// PerNode reports whether each node writes one file for all of its ranks.
func (r Request) PerNode(templates names.Set) bool {
	return r.SharedFiles == 0 && templates[0].Has(names.Subfile, names.Node) && !templates[0].Has(names.Rank, names.File)
}
