package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// image writes an OCI archive that holds what the Dockerfile's image does: three static programs, the library, their licences, and no base.
func (r *release) image(arch string) error {
	layer, err := r.layer(arch)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/usr/bin/ostler"}, User: "65532:65532", Env: []string{"PATH=/usr/bin"},
			Labels: map[string]string{"org.opencontainers.image.version": r.version, "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(r.scratch, arch+"-image")
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	// containerd takes the name from the first annotation, and podman and skopeo from the second.
	tag := "localhost/ostler:" + r.version
	err = folder.AppendImage(image, layout.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}),
		layout.WithAnnotations(map[string]string{"io.containerd.image.name": tag, "org.opencontainers.image.ref.name": tag}))
	if err != nil {
		return err
	}
	out, err := os.Create(r.result(fmt.Sprintf("ostler_%s_%s.oci.tar", r.version, arch)))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), out.Close())
}

func (r *release) layer(arch string) (v1.Layer, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	var errs []error
	for _, dir := range []string{"usr/", "usr/bin/", "usr/lib/", "usr/lib/ostler/", "usr/share/", "usr/share/doc/", "usr/share/doc/ostler/"} {
		errs = append(errs, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}))
	}
	add := func(source, name string, mode int64) {
		content, err := os.ReadFile(source)
		errs = append(errs, err, archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}))
		_, err = archive.Write(content)
		errs = append(errs, err)
	}
	for _, name := range []string{"usr/bin/ostler", "usr/bin/ostler-agent", "usr/bin/etcd", "usr/lib/ostler/libostler.so"} {
		add(r.binary(arch, filepath.Base(name)), name, 0o755)
	}
	add(filepath.Join(r.root, "LICENSE"), "usr/share/doc/ostler/copyright", 0o644)
	add(filepath.Join(r.out, licenses), "usr/share/doc/ostler/"+licenses, 0o644)
	path := filepath.Join(r.scratch, arch+"-layer.tar")
	if err := errors.Join(append(errs, archive.Close(), os.WriteFile(path, buffer.Bytes(), 0o600))...); err != nil {
		return nil, err
	}
	return tarball.LayerFromFile(path, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
