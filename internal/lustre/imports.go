package lustre

import (
	"errors"
	"strings"
)

// Import is a client's connection to one target.
type Import struct {
	Target
	// State is FULL, IDLE, DISCONN and so on; empty if the text does not give it.
	State string
	// Connection is the NID of the server in use, which changes in a failover.
	Connection string
	// Failover holds the NIDs of all the servers that may serve the target.
	Failover []string
}

// Broken reports whether the import is known to be out of service. IDLE is healthy:
// a client drops the connections that it does not use.
func (i Import) Broken() bool { return i.State != "" && i.State != "FULL" && i.State != "IDLE" }

// ParseImports reads osc and mdc import files: one, several joined, as `lctl get_param` prints them,
// or the lines that grep picks from them, each after its file's name.
func ParseImports(text []byte) ([]Import, error) {
	var imports []Import
	current := -1
	begin := func(name string) {
		target, ok := ParseTarget(name)
		if !ok {
			current = -1 // the import of an MGC
		} else if current < 0 || imports[current].Target != target {
			imports = append(imports, Import{Target: target})
			current = len(imports) - 1
		}
	}
	for _, line := range lines(text) {
		if path, rest, ok := strings.Cut(line, "/import:"); ok {
			begin(path[strings.LastIndex(path, "/")+1:])
			line = strings.TrimSpace(rest)
		} else if name, rest, ok := strings.Cut(line, ".import="); ok {
			begin(name[strings.Index(name, ".")+1:])
			line = strings.TrimSpace(rest)
		}
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch {
		case key == "name" || key == "target":
			begin(value)
		case current < 0:
		case key == "state":
			imports[current].State = value
		case key == "current_connection":
			if nid := strings.Trim(value, `"`); strings.Contains(nid, "@") { // else "<none>"
				imports[current].Connection = nid
			}
		case key == "failover_nids":
			imports[current].Failover = strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`[]," `, r) })
		}
	}
	if len(imports) == 0 {
		return nil, errors.New("no import of an OST or an MDT is named; save the output of lctl get_param 'osc.*.import'")
	}
	return imports, nil
}
