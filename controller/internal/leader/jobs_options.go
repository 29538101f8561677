package leader

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/ledger"
)

// JobFlags adds a flag for each of the ledger's options.
func JobFlags(flags *pflag.FlagSet, o *ledger.Options) {
	d := ledger.Defaults
	flags.DurationVar(&o.TTL, "job-ttl", d.TTL, "how long a job lives after its last call, watch or I/O")
	o.MinGain, o.MoveGain = d.MinGain, d.MoveGain
	flags.Var((*gainFlag)(&o.MinGain), "min-gain", "abstain below this modelled gain over Lustre's default, unless the job gives its own; -1 never abstains")
	flags.Var((*gainFlag)(&o.MoveGain), "move-gain", "the modelled gain that is worth new advice for a running job")
	flags.IntVar(&o.UserJobs, "user-jobs", d.UserJobs, "how many jobs a user may have booked")
	flags.IntVar(&o.UserFiles, "user-files", d.UserFiles, "how many files, or ranks that share them, a user's booked jobs may have")
	flags.Var((*shareFlag)(&o.Holdout), "holdout", "the share of the jobs that would be advised to leave to Lustre's default, such as 0.1, so that ostler report can measure the gain")
}

// shareFlag takes a number from 0 to 1, or a percentage.
type shareFlag float64

func (s *shareFlag) Set(text string) error {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || math.IsNaN(share) || share < 0 || share > 1 {
		return errors.New("write a share from 0 to 1, such as 0.1 or 10%")
	}
	*s = shareFlag(share)
	return nil
}

func (s *shareFlag) String() string { return fmt.Sprint(float64(*s)) }
func (s *shareFlag) Type() string   { return "share" }

// gainFlag takes a zero for the least gain above none, since in the options a zero stands for the default.
type gainFlag float64

func (g *gainFlag) Set(text string) error {
	gain, err := strconv.ParseFloat(text, 64)
	*g = gainFlag(cmp.Or(gain, 1e-9))
	return err
}

func (g *gainFlag) String() string { return fmt.Sprint(float64(*g)) }
func (g *gainFlag) Type() string   { return "float64" }
