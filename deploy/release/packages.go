package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/goreleaser/nfpm/v2"
	_ "github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	_ "github.com/goreleaser/nfpm/v2/rpm"
)

// packages makes two of each format, so that a compute node's image can hold the agent alone.
func (r *release) packages(arch string) error {
	for _, format := range []string{"deb", "rpm"} {
		whole := slices.Concat(r.common(arch, format, "ostler", "ostler-controller", "controller", "client"), files.Contents{
			r.file(r.binary(arch, "ostler-hook"), "/usr/bin/ostler-hook", 0o755),
			r.file(r.binary(arch, "libostler.so"), "/usr/lib/ostler/libostler.so", 0o644),
			r.file("deploy/systemd/ostler.sysusers", "/usr/lib/sysusers.d/ostler.conf", 0o644),
			r.file("deploy/slurm/hook", "/usr/libexec/ostler/slurm/hook", 0o755),
			r.file("deploy/slurm/slurm.conf", "/usr/share/ostler/slurm/slurm.conf", 0o644),
			r.file("deploy/slurm/spank.c", "/usr/share/ostler/slurm/spank.c", 0o644),
			r.file("deploy/prometheus/rules.yaml", "/usr/share/ostler/prometheus/rules.yaml", 0o644),
			r.file("deploy/grafana/*.json", "/usr/share/ostler/grafana/", 0o644),
			r.file("examples/small/*", "/usr/share/ostler/examples/small/", 0o644),
			r.file("schemas/*.json", "/usr/share/ostler/schemas/", 0o644),
			r.file("proto/ostler/v1/*.proto", "/usr/share/ostler/proto/ostler/v1/", 0o644),
			r.file("docs/*", "/usr/share/doc/ostler/", 0o644),
		})
		for _, name := range []string{"prolog", "task-prolog", "task-epilog", "epilog"} {
			whole = append(whole, &files.Content{Source: "hook", Destination: "/usr/libexec/ostler/slurm/" + name, Type: files.TypeSymlink})
		}
		err := errors.Join(
			r.pack(arch, format, "ostler", "Placement of Lustre files and LNet routes: controller, commands and Slurm hooks", whole),
			r.pack(arch, format, "ostler-agent", "Placement of Lustre files and LNet routes: node agent", r.common(arch, format, "ostler-agent", "ostler-agent", "agent")),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *release) file(source, destination string, mode os.FileMode) *files.Content {
	if !filepath.IsAbs(source) {
		source = filepath.Join(r.root, source)
	}
	return &files.Content{Source: source, Destination: destination, FileInfo: &files.ContentFileInfo{Mode: mode}}
}

// common is what each program's package holds.
func (r *release) common(arch, format, program, unit string, configurations ...string) files.Contents {
	manual := func(name string) string { return filepath.Join(r.manual(program), name) }
	zsh := map[string]string{"deb": "vendor-completions", "rpm": "site-functions"}[format]
	contents := files.Contents{
		r.file(r.binary(arch, program), "/usr/bin/"+program, 0o755),
		r.file("deploy/systemd/"+unit+".service", "/usr/lib/systemd/system/"+unit+".service", 0o644),
		r.file("LICENSE", "/usr/share/doc/"+program+"/copyright", 0o644),
		r.file(filepath.Join(r.out, licenses), "/usr/share/doc/"+program+"/"+licenses, 0o644),
		r.file(manual("*.1"), "/usr/share/man/man1/", 0o644),
		r.file(manual(program+".bash"), "/usr/share/bash-completion/completions/"+program, 0o644),
		r.file(manual(program+".zsh"), "/usr/share/zsh/"+zsh+"/_"+program, 0o644),
		r.file(manual(program+".fish"), "/usr/share/fish/vendor_completions.d/"+program+".fish", 0o644),
	}
	for _, name := range configurations {
		file := r.file(manual(name+".yaml"), "/etc/ostler/"+name+".yaml", 0o644)
		file.Type = files.TypeConfigNoReplace
		contents = append(contents, file)
	}
	return contents
}

func (r *release) pack(arch, format, name, description string, contents files.Contents) error {
	packager, err := nfpm.Get(format)
	if err != nil {
		return err
	}
	info := nfpm.WithDefaults(&nfpm.Info{
		Name: name, Arch: arch, Platform: "linux", Version: r.version, Section: "admin",
		Maintainer: "The ostler maintainers", Description: description, License: "Apache-2.0",
		Overridables: nfpm.Overridables{
			Contents: contents,
			Scripts:  nfpm.Scripts{PostInstall: filepath.Join(r.root, "deploy/systemd/postinstall")},
			RPM:      nfpm.RPM{BuildHost: "localhost"},
		},
	})
	out, err := os.Create(r.result(packager.ConventionalFileName(info)))
	if err != nil {
		return err
	}
	return errors.Join(packager.Package(info, out), out.Close())
}
