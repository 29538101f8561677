package main

import (
	"strings"
	"testing"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestPastTime(t *testing.T) {
	now := time.Date(2030, 1, 2, 10, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2030-01-02 08:30:00", "-1h": "2030-01-02 09:00:00", "03:10": "2030-01-02 03:10:00", "23:59:30": "2030-01-01 23:59:30",
		"2030-01-01 12:00": "2030-01-01 12:00:00", "2030-01-02T08:00:00Z": "2030-01-02 09:00:00",
	} {
		if got, err := pastTime(text, now); err != nil || got.In(now.Location()).Format(time.DateTime) != want {
			t.Errorf("pastTime(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	if _, err := pastTime("yesterday", now); err == nil {
		t.Error("yesterday was taken for a time")
	}
}

func TestAJobsIDCannotDriveTheTerminalOrPassForARow(t *testing.T) {
	top := &pb.GetTopResponse{Jobs: []*pb.TopJob{{JobId: "\x1b[2J\n7"}, {JobId: "(rest)"}}, SilentOsts: 3}
	var text strings.Builder
	if err := printTop(&text, top, "job", userNames{}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"\x1b[2J\n7"  -`, `"(rest)"`, "\n(rest) ", "3 OSTs is unknown"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &text)
		}
	}
}
