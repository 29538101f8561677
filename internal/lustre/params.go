package lustre

import (
	"strings"
)

// Param is one parameter as `lctl get_param` prints it.
type Param struct {
	// Name is such as "obdfilter.scratch-OST0000.stats".
	Name string
	// Value is what the parameter's file holds, less the white space at its ends.
	Value string
}

// Split parts a name into its module, its device and the rest: "osp", "scratch-OST0000-osc-MDT0000", "active".
// A name without a device, such as "version", is all rest.
func (p Param) Split() (module, device, rest string) {
	if parts := strings.SplitN(p.Name, ".", 3); len(parts) == 3 {
		return parts[0], parts[1], parts[2]
	}
	return "", "", p.Name
}

// ParseParams reads `lctl get_param`. A value runs to the next line that starts with NAME=.
func ParseParams(text []byte) []Param {
	var params []Param
	all := string(text)
	start, at := 0, 0
	finish := func() {
		if len(params) > 0 {
			params[len(params)-1].Value = strings.TrimSpace(all[start:at])
		}
	}
	for line := range strings.Lines(all) {
		if name, _, ok := strings.Cut(line, "="); ok && name != "" && !strings.ContainsAny(name, " \t") {
			finish()
			params = append(params, Param{Name: name})
			start = at + len(name) + 1
		}
		at += len(line)
	}
	finish()
	return params
}

// ParsePool returns the indices of the OSTs in a pool's file, or in `lfs pool_list FS.POOL`.
func ParsePool(text []byte) []int {
	var indices []int
	for _, line := range lines(text) {
		if target, ok := ParseTarget(line); ok && target.Kind == KindOST && !strings.HasPrefix(line, "Pool:") {
			indices = append(indices, target.Index)
		}
	}
	return indices
}

// ParseVersion finds the release in Lustre's version file: "2.15.8", or "lustre: 2.7.0" and more lines.
func ParseVersion(text []byte) string {
	for word := range strings.FieldsSeq(string(text)) {
		if word[0] >= '0' && word[0] <= '9' {
			return word
		}
	}
	return ""
}
