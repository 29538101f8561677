//go:build standin

package main

import "ostler.example/ostler/internal/lustre/layout/layouttest"

// The integration tests build with this tag, since they have no Lustre. No release does.
func init() { layouttest.FromEnvironment() }
