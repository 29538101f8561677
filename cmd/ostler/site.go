package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/site/sitefile"
)

func init() {
	register("", func() *cobra.Command {
		return &cobra.Command{Use: "site", Short: "Describe a machine, check the description, and give it to a controller"}
	})
}

// defaultSiteFolder is where import writes a site, and where calibrate and trial look for one.
const defaultSiteFolder = "site"

// siteFolder is where a command writes a site's files.
type siteFolder struct {
	path  string
	force bool
}

func (f *siteFolder) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&f.path, "dir", defaultSiteFolder, "`folder` to write the site's files into")
	command.Flags().BoolVar(&f.force, "force", false, "replace files that are already there")
}

func (f *siteFolder) write(files sitefile.Bundle) error {
	err := sitefile.WriteBundle(f.path, files, f.force)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; nothing was written; choose another --dir, or add --force", err)
	}
	return err
}
