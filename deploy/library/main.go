// Command library builds libostler.so for a package or an image, with the compiler and options given:
//
//	go run ./deploy/library out/libostler.so aarch64-linux-gnu-gcc
package main

import (
	"context"
	"log"
	"os"

	"ostler.example/ostler/internal/launch/library"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Print("usage: library OUTPUT COMPILER [OPTION...]")
		os.Exit(2)
	}
	if err := library.Build(context.Background(), os.Args[1], os.Args[2:]...); err != nil {
		log.Fatal(err)
	}
}
