package web

import (
	"fmt"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// gainReport compares advised jobs with those that were held out, as `ostler report` does.
func (v *view) gainReport() {
	p := v.add(&panel{ID: "gain", Title: "What advice has gained", Caption: "measured over the 30 days up to now, with 95% intervals", Half: true})
	report, err := v.service.machine.Report(v.ctx, &pb.GetReportRequest{})
	if p.failed(err) {
		return
	}
	p.Text = []string{report.GetVerdict()}
	p.fact("Jobs held out", share(report.GetHoldout()))
	p.fact("Rate, like with like", ratio(report.GetRatio()))
	p.fact("Slowest tenth", ratio(report.GetTailRatio()))
	if m := report.GetModel(); m.GetBelow()+m.GetWithin()+m.GetAbove() > 0 {
		p.fact("Modelled range", words(fmt.Sprintf("held for %s; %d gained less, and %d more", counted(int(m.GetWithin()), "job"), m.GetBelow(), m.GetAbove())))
	}

	groups := newTable("Group", "#Jobs", "#Measured", "#Compared", "#Median rate")
	for i, g := range []*pb.ReportGroup{report.GetAdvised(), report.GetHeldOut()} {
		groups.add(words([]string{"advised", "held out"}[i]), whole(float64(g.GetJobs())), whole(float64(g.GetMeasured())), whole(float64(g.GetCompared())),
			rate(orUnknown(g.GetMedianBytesPerSecond(), g.GetMeasured() > 0)))
	}
	v.show(v.add(&panel{ID: "groups", Title: "The two groups", Caption: "the medians mix all kinds of job", Half: true}), groups, 2, "")

	kinds := newTable("Kind", "#User", "#Advised", "#Held out", "#Rate", "Advice")
	for _, k := range report.GetKinds() {
		advice := words("given")
		if k.GetStopped() {
			advice = cell{Parts: []link{{Text: "stopped, as it was measured to lose"}}, Ill: true}
		}
		kinds.add(words(k.GetName()), user(k.Uid), whole(float64(k.GetAdvised())), whole(float64(k.GetHeldOut())), ratio(k.GetRatio()), advice)
	}
	v.show(v.add(&panel{ID: "kinds", Title: "By kind of job"}), kinds, 50, "No kind has measured jobs in both groups yet.")
}

func ratio(r *pb.Ratio) cell {
	if r == nil {
		return cell{Parts: []link{{Text: "too few jobs"}}, value: unknown}
	}
	return number(r.GetEstimate(), func(estimate float64) string {
		return fmt.Sprintf("%.2f times (%.2f to %.2f)", estimate, r.GetLow(), r.GetHigh())
	})
}
