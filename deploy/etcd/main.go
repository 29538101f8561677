// Command etcd is etcd itself, of the release that ostler embeds, for the chart's cluster and the tests'.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
