package main

import "ostler.example/ostler/internal/launch/hookcmd"

func init() { register("", hookcmd.New) }
