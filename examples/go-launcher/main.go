// Command go-launcher shows the client package at work, against a controller without TLS:
//
//	go run ./examples/go-launcher -controller 127.0.0.1:7467 -nodes 'nid[000-003]'
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"ostler.example/ostler/client"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

var (
	controller = flag.String("controller", "127.0.0.1:7467", "the controller's address")
	nodes      = flag.String("nodes", "nid[000-003]", "the job's nodes")
	files      = flag.String("files", "out/data.{dump}.{rank:08}", "the files' names")
	runtime    = flag.Duration("for", 2*time.Second, "how long the job runs")
)

func main() {
	flag.Parse()
	if err := launch(); err != nil {
		log.Fatal(err)
	}
}

func launch() error {
	ostler, err := client.New(client.Config{Controllers: []string{*controller}, Insecure: true})
	if err != nil {
		return err
	}
	defer ostler.Close()
	ctx, cancel := context.WithTimeout(context.Background(), *runtime+time.Minute)
	defer cancel()

	id := fmt.Sprint("example-", os.Getpid())
	advice, err := ostler.Advise(ctx, &ostlerv1.AdviseRequest{JobId: id, Spec: &ostlerv1.JobSpec{
		Filesystem: "scratch", Nodes: *nodes, BytesPerRank: 2 << 30,
	}})
	if err != nil {
		return err
	}
	// A real launcher would start its job here, and wait for it instead of the timer.
	running, stop := context.WithTimeout(ctx, *runtime)
	defer stop()
	var made []*client.Created
	prepare := func(advice *client.Advice) {
		fmt.Printf("advice %d: %d files, %.1f GB/s modelled\n", advice.Summary.Version, len(advice.Files), advice.Summary.PredictedBytesPerSecond/1e9)
		created, err := ostler.Create(ctx, advice, client.Files{Template: *files, Dump: len(made)})
		if err != nil {
			fmt.Println("leaving the layouts to Lustre:", err)
			return
		}
		fmt.Println(created)
		made = append(made, created)
	}
	prepare(advice)
	for newer, err := range ostler.Watch(running, id, advice.Summary.Version) {
		if err == nil {
			prepare(newer)
		}
	}
	for _, created := range made {
		if _, err := created.Clean(ctx); err != nil {
			log.Print(err)
		}
	}
	return ostler.Release(ctx, id)
}
