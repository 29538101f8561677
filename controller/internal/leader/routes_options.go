package leader

import (
	"time"

	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/route"
)

// RouteOptions tunes the judging of routers. A duration that is not positive stands for the default.
type RouteOptions struct {
	Silence, HoldDown, Grace time.Duration
}

// AddFlags offers the options on a command line.
func (o *RouteOptions) AddFlags(flags *pflag.FlagSet) {
	defaults := route.DefaultLimits()
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	flags.DurationVar(&o.Silence, "router-silence", duration(defaults.Silence), "how long a router may go without a report before it counts as silent")
	flags.DurationVar(&o.HoldDown, "router-hold-down", duration(defaults.HoldDown), "how long a router must be well before it may return; doubles each time it fails again")
	flags.DurationVar(&o.Grace, "router-grace", duration(defaults.Grace), "how long a new leader waits for agents before it acts on their absence")
}

func (o RouteOptions) limits() route.Limits {
	limits := route.DefaultLimits()
	for limit, option := range map[*float64]time.Duration{&limits.Silence: o.Silence, &limits.HoldDown: o.HoldDown, &limits.Grace: o.Grace} {
		if option > 0 {
			*limit = option.Seconds()
		}
	}
	return limits
}
