package place

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// On arm64 the compiler may round a product and a sum once rather than twice, and a search that
// compares such numbers would then take another path than on x86-64.
func TestNoFusedArithmetic(t *testing.T) {
	if testing.Short() {
		t.Skip("this compiles for another processor")
	}
	build := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "build", "-gcflags=-S", ".", "../site", "../fabric")
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	assembly, err := build.CombinedOutput()
	if err != nil || !regexp.MustCompile(`\tFMULD\t`).Match(assembly) {
		t.Fatalf("no assembly came of %v: %v\n%.2000s", build, err, assembly)
	}
	for _, match := range regexp.MustCompile(`\((\S+)\)\tFN?M(?:ADD|SUB)[DS]\t`).FindAllSubmatch(assembly, -1) {
		t.Errorf("%s: a product is fused with a sum; wrap it in float64()", match[1])
	}
}
