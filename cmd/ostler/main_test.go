package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ostler.example/ostler/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ostler": main}) }

// TestScripts runs the command lines in testdata/script. There $TESTDATA is the testdata folder,
// and the condition [shared] holds if $SHARED, the material beside the checkout, is present.
func TestScripts(t *testing.T) {
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	shared := filepath.Join(testdata, "../../../../shared")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("TESTDATA", testdata)
			env.Setenv("SHARED", shared)
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "shared" {
				return false, os.ErrInvalid
			}
			_, err := os.Stat(shared)
			if testenv.Strict() {
				return true, err
			}
			return err == nil, nil
		},
	})
}
