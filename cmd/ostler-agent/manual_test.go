package main

import (
	"testing"

	"ostler.example/ostler/internal/cli/clitest"
	"ostler.example/ostler/internal/testenv"
)

func TestManual(t *testing.T) {
	testenv.Generated(t, "docs/cli-agent.md", clitest.Reference(newRoot()))
	clitest.CheckDocs(t, newRoot)
	clitest.CheckSchemas(t, newRoot())
}
