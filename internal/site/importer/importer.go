// Package importer builds a site from the files and tools that a machine already has.
package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
)

// Input is a file's name and contents.
type Input struct {
	Name string
	Data []byte
	// Err is why the file could not be read, if it could not.
	Err error
}

// Options supply what the files do not say. All may be left zero.
type Options struct {
	Name string
	// Shape is "torus", "mesh" or "dragonfly", for a node map that would be taken for another.
	Shape string
	// Topology picks one from Slurm's topology.yaml, in place of the default.
	Topology string
	// Adapter is the InfiniBand device that Lustre uses on hosts with several.
	Adapter string
	// Nodes is a host list of further compute nodes.
	Nodes string
	// Bandwidths replaces assumed ones, by the names in Parts.
	Bandwidths map[string]float64
	// Layouts holds the default layouts of root directories, by file system.
	Layouts map[string][]job.Component
}

// Parts are the things whose bandwidth is assumed unless it is given.
var Parts = []string{"injection", "link", "router", "server", "ost"}

// Result is an imported site.
type Result struct {
	// Files holds site.yaml, its CSV files and, if the OSTs' states are known, state.yaml.
	Files sitefile.Bundle `json:"-"`
	// Read says what each input was taken for.
	Read []string `json:"read"`
	// Skipped names each input that is of no use here, and says why.
	Skipped []string `json:"skipped"`
	// Assumed lists the guesses that an administrator should check.
	Assumed []string `json:"assumed"`
	// Needs lists what further input would improve the site, or complete it.
	Needs []string `json:"needs"`
	// Site is nil if the files are a draft that cannot be used yet.
	Site *site.Site `json:"-"`
}

type node struct {
	name    string
	role    site.Role
	address []string // coordinates or a switch; nil while unknown
	nids    []string
}

// machine gathers what the inputs say.
type machine struct {
	Options
	Result

	nodes  []*node
	byName map[string]*node
	roles  map[string]site.Role // from files that give no place
	hosts  map[string]string    // by IP address

	grid        grid
	cabled      network // from ibnetdiscover
	slurm       network
	described   map[string]bool   // the switches that have a line in Slurm's topology
	switchNames map[string]string // by Slurm's name
	included    []string          // the files that inputs refer to
	routes      []route
	peers       [][]string // each one's NIDs, primary first
	filesystems []*filesystem
	version     string
}

// Import builds a site from files of any known format, in any order. It skips files of other kinds, unless
// there are no others. A fault in a file of a known format is an error, since a part would pass for the whole.
func Import(inputs []Input, options Options) (*Result, error) {
	m := newMachine(options)
	var skipped []error
	for _, input := range inputs {
		err := m.read(input)
		if _, useless := errors.AsType[refusal](err); useless {
			skipped, m.Skipped = append(skipped, err), append(m.Skipped, err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	if len(m.Read) == 0 && len(skipped) > 0 {
		return nil, errors.Join(skipped...)
	}
	for _, file := range m.included {
		if !slices.ContainsFunc(inputs, func(input Input) bool { return strings.TrimSuffix(path.Base(input.Name), ".gz") == path.Base(file) }) {
			m.need("the file %.200q, which another refers to", file)
		}
	}
	return m.finish()
}

func newMachine(options Options) *machine {
	return &machine{Options: options, Result: Result{Read: []string{}, Skipped: []string{}, Assumed: []string{}, Needs: []string{}},
		byName: map[string]*node{}, roles: map[string]site.Role{}, hosts: map[string]string{}, described: map[string]bool{},
		switchNames: map[string]string{}}
}

func (m *machine) read(input Input) error {
	text, err := textfile.Clean(input.Name, input.Data)
	err = cmp.Or(input.Err, err)
	if errors.Is(err, textfile.ErrNotText) {
		return &textfile.Error{File: input.Name, Err: refusal(errors.Unwrap(err).Error())}
	} else if err != nil {
		return err
	}
	f, err := recognise(text)
	if err == nil {
		err = checkLines(text)
	}
	if err == nil {
		err = f.read(m, text)
	}
	if reason, ok := errors.AsType[refusal](err); ok && f.name != "" {
		err = fmt.Errorf("this is %s: %w", f.name, reason)
	}
	if syntax, ok := errors.AsType[*lustre.SyntaxError](err); ok {
		err = lineErrorf(syntax.Line, "%s", syntax.Problem)
	}
	if fault, ok := errors.AsType[*textfile.Error](err); ok {
		return &textfile.Error{File: input.Name, Line: fault.Line, Err: fault.Err}
	} else if err != nil {
		return &textfile.Error{File: input.Name, Err: err}
	}
	m.Read = append(m.Read, fmt.Sprintf("%s: %s", input.Name, f.name))
	return nil
}

func (m *machine) finish() (*Result, error) {
	plan, err := m.resolve()
	if err != nil {
		return nil, err
	}
	m.Files = m.write(plan)
	if !plan.incomplete {
		m.Site, err = sitefile.Parse(m.Files)
		if err != nil {
			m.need("a correction, since the inputs disagree: %v", err)
		}
	}
	return &m.Result, nil
}

// maxLine holds a list of a million hosts, and bounds what parting a line into words can cost.
const maxLine = 16 << 20

func checkLines(text []byte) error {
	if len(text) > maxLine {
		for number, line := range lines(text) {
			if len(line) > maxLine {
				return lineErrorf(number, "the line is longer than %d MiB, the limit; check the file's line ends", maxLine>>20)
			}
		}
	}
	return nil
}

// lineErrorf is for readers, which do not know their file's name.
func lineErrorf(line int, format string, args ...any) error {
	return textfile.Errorf("", line, format, args...)
}

// eachLine calls read with the trimmed lines that are neither blank nor comments, and adds the line to its error.
func eachLine(text []byte, read func(line string) error) error {
	for number, line := range lines(text) {
		if err := read(line); err != nil {
			return lineErrorf(number, "%w", err)
		}
	}
	return nil
}

// lines joins a line that ends in a backslash to the next.
func lines(text []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var number int
		var joined []byte
		for raw := range bytes.Lines(text) {
			number++
			part, continued := bytes.CutSuffix(bytes.TrimRight(raw, " \t\n"), []byte(`\`))
			joined = append(joined, part...)
			if continued {
				continue
			}
			line := string(bytes.TrimSpace(joined))
			joined = joined[:0]
			if line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
		if line := string(bytes.TrimSpace(joined)); line != "" && line[0] != '#' {
			yield(number, line)
		}
	}
}

func (m *machine) assume(format string, args ...any) {
	addOnce(&m.Assumed, fmt.Sprintf(format, args...))
}
func (m *machine) need(format string, args ...any) { addOnce(&m.Needs, fmt.Sprintf(format, args...)) }

func addOnce(list *[]string, text string) {
	if !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

// add returns the node of that name, which is new if it has to be.
func (m *machine) add(name string, role site.Role) (*node, error) {
	if known := m.byName[name]; known != nil {
		return known, nil
	}
	if len(m.nodes) == sitefile.MaxNodes {
		return nil, fmt.Errorf("the site has more than %d nodes, the limit", sitefile.MaxNodes)
	}
	n := &node{name: name, role: cmp.Or(role, site.RoleCompute)}
	m.nodes, m.byName[name] = append(m.nodes, n), n
	return n, textfile.CheckName(name)
}

// some writes a few names for a message.
func some(names []string) string {
	if list := hostlist.Compress(names); len(list) <= 60 {
		return list
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

func shortName(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return name
}
