package names

import (
	"fmt"
	"strings"
)

// maxTemplates bounds the templates of one job, each of which the library tries for every new file.
const maxTemplates = 16

// Set is the templates of a job's files. It is never empty, and its first template decides the job's pattern.
type Set []Template

// NewSet reads templates, taking relative ones from the absolute directory dir. With none, the set stands for
// any file, and dir is only the best guess at where the files will be.
func NewSet(texts []string, dir string) (Set, error) {
	if len(texts) == 0 {
		return Set{{parts: []Part{{Text: strings.TrimSuffix(dir, "/") + "/", Field: Wildcard}, {}}}}, nil
	}
	if len(texts) > maxTemplates {
		return nil, fmt.Errorf("there are %d file templates, and the limit is %d; join some with a *", len(texts), maxTemplates)
	}
	set := make(Set, len(texts))
	for i, text := range texts {
		var err error
		set[i], err = Parse(text, dir)
		if err != nil {
			return nil, err
		}
	}
	return set, nil
}

// String returns the templates, one to a line. It is empty for the set of any file.
func (s Set) String() string {
	var texts []string
	for _, template := range s {
		texts = append(texts, template.String())
	}
	return strings.Join(texts, "\n")
}

// Any reports whether the user has named no files.
func (s Set) Any() bool { return s[0].text == "" }

// Root returns the directory whose file system and default layout the advice is for.
func (s Set) Root() string { return s[0].Root() }
