// Command launcher uses the client from a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"ostler.example/ostler/client"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

func main() {
	c, err := client.New(client.Config{Controllers: os.Args[1:], Insecure: true})
	if err != nil {
		log.Fatal(err)
	}
	spec := &ostlerv1.JobSpec{Filesystem: "scratch", Nodes: "nid[000-001]", BytesPerRank: 1 << 30}
	advice, err := c.Advise(context.Background(), &ostlerv1.AdviseRequest{Spec: spec})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(advice.Files), "files")
}
