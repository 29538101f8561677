package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"ostler.example/ostler/client"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

// A launcher asks for advice, creates the files, and hears of newer advice while its job runs.
// The program in examples/go-launcher does the same against a real controller.
func Example() {
	ostler, err := client.New(client.Config{Controllers: []string{"ostler.example:7467"}, CAFile: "/etc/ostler/ca.pem"})
	if err != nil {
		log.Fatal(err)
	}
	defer ostler.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	advice, err := ostler.Advise(ctx, &ostlerv1.AdviseRequest{JobId: "42", Spec: &ostlerv1.JobSpec{
		Filesystem: "scratch", Nodes: "nid[00001-00063]", RanksPerNode: 16, BytesPerRank: 2 << 30,
	}})
	if err != nil {
		log.Print("running without advice: ", err)
		return
	}
	created, err := ostler.Create(ctx, advice, client.Files{Template: "out/data.{rank:08}"})
	if err == nil {
		fmt.Println(created)
	}
	for newer, err := range ostler.Watch(ctx, "42", advice.Summary.Version) {
		if err == nil {
			fmt.Println("for the next dump:", newer.Summary.Reason)
		}
	}
}
