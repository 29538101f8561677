package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ostler.example/ostler/internal/calibrate"
	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

func init() { register("site", newSiteCalibrateCommand) }

type calibrateOptions struct {
	site, bytes string
	time        time.Duration
	dryRun, yes bool
	format      *string
}

func newSiteCalibrateCommand() *cobra.Command {
	var o calibrateOptions
	command := &cobra.Command{
		Use:   "calibrate DIR",
		Short: "Measure the OSTs and this client, and put the figures into the site file",
		Long: `Measure how fast each OST writes and reads, one after another, and then this client on many at once.
DIR is a directory on Lustre that you can write to. The files have no names, and vanish however the command ends.

The figures are shown as a diff of the site file. On a terminal the command asks before it changes the file;
elsewhere it changes it only with --yes.`,
		Example: `  ostler site calibrate /lustre/scratch/me
  ostler site calibrate /lustre/scratch/me --site mycluster --max-bytes 1TiB --max-time 30m --yes`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return o.run(command, args[0]) },
	}
	flags := command.Flags()
	flags.StringVar(&o.site, "site", defaultSiteFolder, "site `file`, or its folder")
	flags.StringVar(&o.bytes, "max-bytes", "128GiB", "the most to write, as a `size`")
	flags.DurationVar(&o.time, "max-time", 5*time.Minute, "the longest to measure")
	flags.BoolVar(&o.dryRun, "dry-run", false, "only say how much would be written")
	flags.BoolVarP(&o.yes, "yes", "y", false, "change the site file without asking")
	o.format = outputFlag(command, "text", "json")
	return command
}

func (o *calibrateOptions) run(command *cobra.Command, dir string) error {
	most, err := units.ParseSize(o.bytes)
	if err != nil {
		return cli.Usagef("--max-bytes: %w", err)
	} else if strings.HasPrefix(o.site, "preset:") {
		return cli.Usagef("a preset cannot be changed; write it out with ostler site preset, or import this machine")
	}
	files, err := sitefile.ReadBundle(o.site)
	if errors.Is(err, os.ErrNotExist) && !command.Flags().Changed("site") {
		return fmt.Errorf("%w; run ostler site import first, or give --site", err)
	} else if err != nil {
		return err
	}
	s, err := sitefile.Parse(files)
	if err != nil {
		return err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	fs, err := filesystemAt(s, dir)
	if err != nil {
		return err
	}
	var osts []int
	for _, id := range fs.OSTs {
		osts = append(osts, s.OSTs[id].Index)
	}
	plan, err := calibrate.Budget{Bytes: most, Time: o.time}.Plan(osts)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	command.PrintErrf("Measuring %d of the %d OSTs of %s, and this client. This writes at most %s, of which %s at a time, and ends within %v.\n",
		len(plan.OSTs), len(osts), fs.Name, units.Size(plan.Bytes), units.Size(plan.AtOnce()), plan.Time)
	if len(plan.OSTs) < len(osts) {
		command.PrintErrln("To measure every OST, raise --max-bytes and --max-time.")
	}
	if o.dryRun {
		return nil
	}
	result, err := calibrate.Measure(command.Context(), s, fs, dir, plan, func(what string, figure calibrate.Figure) {
		command.PrintErrf("  %s: %s\n", what, describeFigure(figure))
	})
	if command.Context().Err() != nil {
		return errors.New("interrupted; no file is left, and the site is as it was")
	} else if err != nil {
		return err
	}
	printCaveats(command.ErrOrStderr(), result)
	return o.offer(command, files, result)
}

// filesystemAt returns the site's file system that holds a directory.
func filesystemAt(s *site.Site, dir string) (*site.Filesystem, error) {
	if err := unix.Access(dir+"/.", unix.W_OK); err != nil {
		return nil, fmt.Errorf("%s: %w; name a directory on Lustre that you can write to", dir, err)
	}
	name, err := layout.Filesystem(dir)
	if err != nil {
		return nil, err
	}
	if fs := s.Filesystem(name); fs != nil {
		return fs, nil
	}
	return nil, fmt.Errorf("%s is on the file system %q, which the site %s lacks; import the site on this node", dir, name, s.Name)
}

func describeFigure(f calibrate.Figure) string {
	switch {
	case f.Problem != "":
		return "not measured: " + f.Problem
	case f.Read == 0:
		return "writes " + units.Rate(f.Write) + "; reads may have come from the server's cache, and are left out"
	}
	return "writes " + units.Rate(f.Write) + ", reads " + units.Rate(f.Read)
}

func printCaveats(w io.Writer, result *calibrate.Result) {
	var missed, bounded int
	var problem string
	for _, ost := range result.OSTs {
		if ost.Problem != "" {
			missed, problem = missed+1, cmp.Or(problem, ost.Problem)
		} else if ost.AtLeast {
			bounded++
		}
	}
	if missed > 0 {
		fmt.Fprintf(w, "Not measured: %d of the OSTs (%s).\n", missed, problem)
	}
	if bounded > 0 {
		fmt.Fprintf(w, "This client may have been the limit for %d of the OSTs, so their figures are only ever raised.\n", bounded)
	}
	if result.Client.Problem != "" {
		fmt.Fprintf(w, "Not measured: the client (%s).\n", result.Client.Problem)
	} else if result.Client.AtLeast {
		fmt.Fprintln(w, "The storage may have been the client's limit, so client_bandwidth is only ever raised.")
	}
}

// offer shows the change to the site file, and makes it if the user agrees.
func (o *calibrateOptions) offer(command *cobra.Command, files sitefile.Bundle, result *calibrate.Result) error {
	path := o.site
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "site.yaml")
	}
	edited, err := calibrate.Edit(files, result)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	change := diff.Diff(path, files["site.yaml"], path, edited)
	if *o.format == "json" {
		err = printJSON(command.OutOrStdout(), struct {
			*calibrate.Result
			Diff string `json:"diff"`
		}{result, string(change)})
	} else {
		_, err = command.OutOrStdout().Write(change)
	}
	switch {
	case err != nil:
		return err
	case len(change) == 0:
		command.PrintErrln("The site file needs no change.")
		return nil
	case !o.yes && !term.IsTerminal(int(os.Stdin.Fd())):
		command.PrintErrf("The site file is as it was. Give the diff to `patch %s`, or add --yes.\n", path)
		return nil
	case !o.yes:
		if err := confirmSite(command); err != nil {
			return err
		}
	}
	if err := replaceFile(path, files["site.yaml"], edited); err != nil {
		return err
	}
	command.PrintErrln("Changed", path)
	return nil
}

// replaceFile swaps a file's text in one step, unless somebody has changed it since it was read.
func replaceFile(path string, old, text []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if now, err := textfile.Read(path); err != nil || !bytes.Equal(now, old) {
		return cmp.Or(err, fmt.Errorf("%s has changed meanwhile, and is left alone; apply the diff by hand", path))
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".ostler-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	// A controller may read the file as its owner or by its group. Each is kept if this user is allowed to.
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(-1, int(owner.Gid))
		_ = file.Chown(int(owner.Uid), -1)
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Chmod(info.Mode()), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
