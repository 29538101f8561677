package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
)

func init() { register("", newCertsCommand) }

type certsOptions struct {
	dir, site, nodes             string
	controllers, members, admins []string
	days                         int
	renew                        bool
}

func newCertsCommand() *cobra.Command {
	var o certsOptions
	command := &cobra.Command{
		Use:   "certs --dir FOLDER",
		Short: "Make a site's certificate authority and certificates",
		Long: `Make a site's certificate authority and certificates, as NAME.crt and NAME.key in a folder.

  ca                   the authority; ca.crt goes to every node, and ca.key to none
  controller           for the replicas, valid for every name and address in --controllers
  compute              shared by all compute nodes, and able to speak for no other node
  nodes/NAME           for each router, server and service node of --site, and each of --node
  admins/NAME          for each administrator
  scheduler            for the hooks on the scheduler's host
  etcd/ca, etcd/member, etcd/client   with --etcd-members: an authority of etcd's own

Files that exist are kept, so the command can be run again for new nodes. With --renew, all that
the flags name are made anew, but never an authority. Programs take new files without a restart.`,
		Example: "  ostler certs --dir pki --site site.yaml --controllers ctl1,ctl2,ctl3 --admin storage",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			orders, err := o.orders()
			if err != nil {
				return err
			}
			made, err := pki.IssueAll(o.dir, orders, time.Duration(o.days)*24*time.Hour, o.renew)
			if err == nil {
				fmt.Fprintf(command.OutOrStdout(), "made %d certificates in %s and kept %d\n", made, o.dir, len(orders)-made)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.dir, "dir", "", "`folder` of the authority and the certificates")
	flags.StringVar(&o.site, "site", "", "site `file`, whose routers, servers and service nodes each get a certificate")
	flags.StringVar(&o.nodes, "node", "", "host `list` of further nodes to get a certificate of their own")
	flags.StringSliceVar(&o.controllers, "controllers", nil, "every `name` and address at which a controller is reached")
	flags.StringSliceVar(&o.members, "etcd-members", nil, "every `name` and address of an external etcd cluster's members")
	flags.StringSliceVar(&o.admins, "admin", nil, "`names` of administrators, as the record of changes will show them")
	flags.IntVar(&o.days, "days", 730, "how long the certificates are valid")
	flags.BoolVar(&o.renew, "renew", false, "replace certificates that exist")
	cobra.CheckErr(command.MarkFlagRequired("dir"))
	return command
}

// fileName is what a holder's name must be, since it becomes a file's.
var fileName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+:-]{0,63}$`)

func (o certsOptions) orders() ([]pki.Order, error) {
	if o.days < 1 || o.days > 7300 {
		return nil, cli.Usagef("--days must be from 1 to 7300")
	}
	nodes, err := hostlist.Expand(o.nodes)
	if err != nil {
		return nil, cli.Usagef("--node: %w", err)
	}
	if o.site != "" {
		s, err := sitefile.Load(o.site)
		if err != nil {
			return nil, err
		}
		for _, node := range s.Nodes {
			if node.Role != site.RoleCompute {
				nodes = append(nodes, node.Name)
			}
		}
		for _, server := range s.Servers {
			nodes = append(nodes, server.Name)
		}
	}
	slices.Sort(nodes)
	orders := []pki.Order{{Stem: "compute", Kind: pki.Compute, Name: "compute"}, {Stem: "scheduler", Kind: pki.Scheduler, Name: "scheduler"}}
	for _, name := range slices.Compact(nodes) {
		orders = append(orders, pki.Order{Stem: filepath.Join("nodes", name), Kind: pki.Node, Name: name})
	}
	for _, name := range o.admins {
		orders = append(orders, pki.Order{Stem: filepath.Join("admins", name), Kind: pki.Admin, Name: name})
	}
	if len(o.controllers) > 0 {
		orders = append(orders, pki.Order{Stem: "controller", Kind: pki.Controller, Name: "controller", Hosts: o.controllers})
	}
	if len(o.members) > 0 {
		orders = append(orders, pki.Order{Stem: "etcd/member", Kind: pki.Etcd, Name: "member", Hosts: o.members},
			pki.Order{Stem: "etcd/client", Kind: pki.Etcd, Name: "controller"})
	}
	for _, order := range orders {
		for i, address := range order.Hosts { // a certificate that named a port would match no host
			order.Hosts[i], _, err = transport.SplitAddress(address)
			if err != nil {
				return nil, cli.Usagef("%w", err)
			}
		}
		if !fileName.MatchString(order.Name) {
			return nil, cli.Usagef("%q cannot name a certificate; use up to 64 letters, digits and ._@+:- characters", order.Name)
		}
	}
	return orders, nil
}
