// Command licenses writes one file with the licences and notices of all that some programs link or embed:
//
//	go run ./deploy/licenses out/third-party-licenses.txt ./cmd/ostler ./cmd/ostler-agent
//
// It fails if a module has none, so that no release leaves one out.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// The FreeType licence asks for this credit as well as for its text.
const preface = `ostler's programs include the following work of others. Each text follows the names of the files that hold it.
They are based in part on the work of the FreeType Team (https://www.freetype.org).
`

// legal matches the name of a licence or a notice, or of a folder of them.
var legal = regexp.MustCompile(`(?i)^(third.party.)?(licen[cs]e|copying|copyright|notice|patents)`)

// linked is a package as "go list" describes it. One of Go's own has no Module.
type linked struct {
	Dir, Root string
	Module    *struct {
		Path, Version string
		Main          bool
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Print("usage: licenses OUTPUT PROGRAM...")
		os.Exit(2)
	}
	packages, err := list(os.Args[2:])
	if err != nil {
		log.Fatal("go list: ", err)
	}
	text, err := gather(packages)
	if err == nil {
		err = os.WriteFile(os.Args[1], text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// list returns the packages that the programs link on either architecture of a release.
func list(programs []string) (packages []linked, err error) {
	for _, arch := range []string{"amd64", "arm64"} {
		command := exec.Command("go", append([]string{"list", "-deps", "-json=Dir,Root,Module"}, programs...)...)
		command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
		output, err := command.Output()
		if err != nil {
			return nil, err
		}
		for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
			var p linked
			if err := decoder.Decode(&p); err != nil {
				return nil, err
			}
			packages = append(packages, p)
		}
	}
	return packages, nil
}

// gather gives each distinct text once, since most modules share a few.
func gather(packages []linked) ([]byte, error) {
	texts := map[string]string{} // by module and path
	for _, p := range packages {
		module := runtime.Version()
		if p.Module != nil {
			if p.Module.Main {
				continue
			}
			module = p.Module.Path + "@" + p.Module.Version
		}
		files, err := covering(p)
		if err != nil {
			return nil, err
		} else if len(files) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s; a release must not include it without one", module, p.Root)
		}
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(p.Root, file))
			if err != nil {
				return nil, err
			}
			texts[module+"/"+file] = string(text)
		}
	}
	var distinct []string
	holders := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		text := texts[name]
		if holders[text] == nil {
			distinct = append(distinct, text)
		}
		holders[text] = append(holders[text], name)
	}
	out, rule := []byte(preface), strings.Repeat("=", 80)
	for _, text := range distinct {
		out = fmt.Appendf(out, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, strings.Join(holders[text], "\n"), text)
	}
	return out, nil
}

// covering returns the licences and notices in a package's folder and in each one above it, as paths from its Root.
func covering(p linked) (files []string, err error) {
	dir, err := filepath.Rel(p.Root, p.Dir)
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(p.Root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		wanted := slices.ContainsFunc(strings.Split(name, "/"), legal.MatchString)
		switch {
		case entry.IsDir() && !wanted && !strings.HasPrefix(dir+"/", name+"/"):
			return fs.SkipDir
		case !entry.IsDir() && wanted && path.Ext(name) != ".go":
			files = append(files, name)
		}
		return nil
	})
	return files, err
}
