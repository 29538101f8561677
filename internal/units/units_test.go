package units

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestParseRate(t *testing.T) {
	for text, want := range map[string]float64{
		"3020MB/s": 3020e6, " 3020 MB/s ": 3020e6, "100Gb/s": 12.5e9, "100 Gbit/s": 12.5e9, "100Gbps": 12.5e9,
		"1.5GiB/s": 1.5 * (1 << 30), "2 GB / sec": 2e9, "0B/s": 0, "1kB/s": 1000,
	} {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"3020": "has no unit", "3,020MB/s": "has a comma", "2GiB": "is a size", "-1MB/s": "zero or more", "": "zero or more",
		"100gb/s": "may mean bits (Gb) or bytes (GB)", "5XB/s": "unknown unit", "9999EB/s": "beyond any machine",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRate(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"2GiB": 2 << 30, "1.5 KB": 1500, "4mb": 4e6, "0B": 0, "1MB/s": -1, "7EiB": -1, "12": -1} {
		if got, err := ParseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseSize(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestForPeople(t *testing.T) {
	for got, want := range map[string]string{Rate(166.44e9): "166.4 GB/s", Rate(0): "0 B/s", Size(3 << 29): "1.5 GiB",
		ExactRate(180e6): "180MB/s", ExactSize(1 << 20): "1MiB", ExactSize(1025): "1025B"} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestExactFormsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		rate, size := random.Float64()*float64(int64(1)<<random.IntN(50)), random.Int64N(1<<(1+random.IntN(52)))
		if got, err := ParseRate(ExactRate(rate)); got != rate || err != nil {
			t.Fatalf("%v is written %s and read as %v, %v", rate, ExactRate(rate), got, err)
		}
		if got, err := ParseSize(ExactSize(size)); got != size || err != nil {
			t.Fatalf("%v is written %s and read as %v, %v", size, ExactSize(size), got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("100 Gb/s")
	f.Add("1.5GiB")
	f.Fuzz(func(t *testing.T, text string) {
		rate, _ := ParseRate(text)
		size, _ := ParseSize(text)
		if rate < 0 || size < 0 {
			t.Errorf("%q is read as %v or %v", text, rate, size)
		}
	})
}
