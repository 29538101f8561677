package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/site/importer"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

func init() { register("site", newSiteImportCommand) }

func newSiteImportCommand() *cobra.Command {
	var (
		folder     siteFolder
		options    importer.Options
		bandwidths []string
	)
	command := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Build a site from files that the machine already has",
		Long: `Build a site from any mix of these files, in any order, gzipped or not ("-" is standard input):

  nodes     xtdb2proc, a node map (NID CNAME TYPE X Y Z), an SST node map, xtprocadmin, node_classes
  network   topology.conf, topology.yaml, scontrol show topology, ibnetdiscover
  routes    a modprobe file or its routes option, lnet.conf, lnet_routes.conf, lnetctl export,
            lnetctl route show -v, lctl show_route, the routes file
  storage   lctl dl -t, osc imports, ost_conn_uuid, lfs df, lfs osts, lfs pool_list FS.POOL
  names     /etc/hosts or getent hosts, for the servers and routers

A file of any other kind is named and skipped.

Without files, ask this Lustre client and Slurm, and build a flat site with the root directory's default layout.
That changes nothing on the node.

The result lists what was assumed and what is still needed. Exit status 1 means that the files
are a draft, which cannot be used until it has what it needs.`,
		Example: `  ostler site import
  ostler site import topology.conf lctl-dl-t.txt lfs-df.txt /etc/hosts --dir mycluster --bandwidth ost=4GB/s`,
	}
	folder.addFlags(command)
	flags := command.Flags()
	flags.StringVar(&options.Name, "name", "", `the machine's name (default "imported")`)
	flags.StringVar(&options.Nodes, "nodes", "", "host `list` of compute nodes that no file names")
	flags.StringVar(&options.Topology, "topology", "", "`name` of the topology to take from topology.yaml (default: the cluster's default)")
	flags.StringVar(&options.Adapter, "adapter", "", "InfiniBand `device` that Lustre uses on hosts with several, such as mlx5_4")
	flags.StringSliceVar(&bandwidths, "bandwidth", nil, "`PART=RATE` in place of an assumed one, for "+strings.Join(importer.Parts, ", "))
	shape := &choice{allowed: []string{"torus", "mesh", "dragonfly"}}
	flags.Var(shape, "shape", "what a node map's coordinates are: torus, mesh or dragonfly (default: judge from the map)")
	output := outputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		options.Shape = shape.value
		options.Bandwidths, err = parseBandwidths(bandwidths)
		if err != nil {
			return cli.Usagef("--bandwidth: %w", err)
		}
		if _, err := hostlist.Count(options.Nodes); err != nil {
			return cli.Usagef("--nodes: %w", err)
		}
		result, err := importSite(command.Context(), args, command.InOrStdin(), options)
		if err != nil {
			return err
		}
		for _, reason := range result.Skipped {
			fmt.Fprintln(command.ErrOrStderr(), "Skipped", reason)
		}
		if err := folder.write(result.Files); err != nil {
			return err
		}
		if err := printImport(command.OutOrStdout(), *output, folder.path, result); err != nil || result.Site != nil {
			return err
		}
		return cli.Exit(1)
	}
	return command
}

func parseBandwidths(pairs []string) (map[string]float64, error) {
	rates := map[string]float64{}
	for _, pair := range pairs {
		part, text, _ := strings.Cut(pair, "=")
		if !slices.Contains(importer.Parts, part) {
			return nil, fmt.Errorf("%.40q is no part; %s", part, textfile.Suggest(part, importer.Parts))
		}
		rate, err := units.ParseRate(text)
		if err != nil {
			return nil, err
		} else if rate == 0 {
			return nil, fmt.Errorf("%s must be above zero", part)
		}
		rates[part] = rate
	}
	return rates, nil
}

func importSite(ctx context.Context, paths []string, stdin io.Reader, options importer.Options) (*importer.Result, error) {
	if len(paths) == 0 {
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		options.Layouts = rootLayouts()
		return importer.Discover(ctx, &lustre.Exec{Extra: importer.DiscoveryTools}, host, options)
	}
	inputs := make([]importer.Input, len(paths))
	for i, path := range paths {
		input := &inputs[i]
		input.Name = path
		if path == "-" {
			input.Name = "standard input"
			input.Data, input.Err = io.ReadAll(io.LimitReader(stdin, textfile.MaxSize+1))
		} else {
			input.Data, input.Err = textfile.Read(path)
		}
	}
	return importer.Import(inputs, options)
}

// rootLayouts returns the default layout at the top of each Lustre that is mounted here.
func rootLayouts() map[string][]job.Component {
	layouts := map[string][]job.Component{}
	for _, top := range layout.System.Mounts() {
		name, err := layout.Filesystem(top)
		inherited, unreadable := layout.Inherited(top)
		if err == nil && unreadable == nil && layouts[name] == nil {
			layouts[name] = library.Components(inherited)
		}
	}
	return layouts
}

func printImport(w io.Writer, format, folder string, result *importer.Result) error {
	var written []string
	for _, name := range slices.Sorted(maps.Keys(result.Files)) {
		written = append(written, filepath.Join(folder, name))
	}
	if format == "json" {
		return printJSON(w, struct {
			*importer.Result
			Written  []string `json:"written"`
			Complete bool     `json:"complete"`
		}{result, written, result.Site != nil})
	}
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(w, "%s:\n  %s\n", title, strings.Join(items, "\n  "))
		}
	}
	list("Read", result.Read)
	list("Assumed", result.Assumed)
	list("Still needs", result.Needs)
	list("Wrote", written)
	if result.Site == nil {
		fmt.Fprintln(w, "This is a draft. Import again with what it needs, or complete it by hand.")
	} else {
		fmt.Fprintln(w, summarize(result.Site))
	}
	return nil
}
