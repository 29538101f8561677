package darshan

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ostler.example/ostler/internal/job"
)

const header = "# darshan log version: 3.41\n# nprocs: 4\n"

// rows writes counters, such as "BYTES_READ=5", of a file on Lustre for each of some ranks.
func rows(file int, counters string, ranks ...int) (text string) {
	for _, rank := range ranks {
		for counter := range strings.FieldsSeq(counters) {
			name, value, _ := strings.Cut(counter, "=")
			text += fmt.Sprintf("POSIX\t%d\t%d\tPOSIX_%s\t%s\t/fs/a file\t/fs\tlustre\n", rank, file, name, value)
		}
	}
	return text
}

func describe(text string) (string, error) {
	log, err := Parse("log", strings.NewReader(text))
	if err != nil {
		return "", err
	}
	d, err := log.Describe("")
	return strings.Join(append([]string{d.String()}, d.Warnings...), "; "), err
}

func TestDescribe(t *testing.T) {
	const mib, inKiB = "BYTES_WRITTEN=1048576", " ACCESS1_ACCESS=8 ACCESS1_COUNT=5000 ACCESS2_ACCESS=1024 ACCESS2_COUNT=1000"
	for name, tt := range map[string]struct{ rows, want string }{
		"two dumps and a log": {rows(1, mib, 0) + rows(2, mib, 1) + rows(3, mib, 0) + rows(4, mib, 1) + rows(5, "BYTES_WRITTEN=90", 2),
			"file-per-process, ranks 2, each to write 1 MiB"},
		"shared":           {rows(1, mib+inKiB, -1), "shared-file, ranks 4, each to write 256 KiB in calls of 1 KiB"},
		"strided":          {rows(1, mib+inKiB+" STRIDE1_STRIDE=3072", -1), "shared-file, ranks 4, each to write 256 KiB in calls of 1 KiB, strided"},
		"two groups":       {rows(1, mib+" MAX_BYTE_WRITTEN=2097151", 0, 1) + rows(2, mib+" MAX_BYTE_WRITTEN=2097151", 2, 3), "shared-file, ranks 4, each to write 1 MiB, in 2 files"},
		"only one writes":  {rows(1, mib+" SLOWEST_RANK_BYTES=1048576", -1), "single-writer, ranks 1, each to write 1 MiB"},
		"written over":     {rows(1, mib+" MAX_BYTE_WRITTEN=1023", 3), "single-writer, ranks 1, each to write 1 KiB"},
		"more is read":     {rows(1, mib, 0) + rows(2, "BYTES_READ=8388608 BYTES_WRITTEN=-1", -1), "shared-file, ranks 4, each to read 2 MiB"},
		"more is not here": {rows(1, mib, 0) + strings.ReplaceAll(rows(2, "BYTES_READ=8388608", -1), "lustre", "nfs"), "single-writer, ranks 1, each to write 1 MiB"},
		"incomplete": {"# *WARNING*: The POSIX module contains incomplete data!\n" + rows(1, mib, 0),
			"single-writer, ranks 1, each to write 1 MiB; Darshan ran out of room for this job's files, so some are missing"},
	} {
		text := header + tt.rows
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		fmt.Fprint(zipper, text)
		zipper.Close()
		for i, saved := range []string{text, wide, zipped.String(), "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.NewReplacer("\n", "\r", "\t", "  ").Replace(text)} {
			if got, err := describe(saved); got != tt.want || err != nil {
				t.Errorf("%s, saved in way %d: got %q, %v; want %q", name, i, got, err, tt.want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                              `log: the line "# nprocs:" is missing`,
		"3.41\x00\x00\x00\x00":          "binary log",
		"# darshan log version: 2.06\n": "log:1: logs of Darshan 2",
		header + strings.Replace(rows(1, "BYTES_READ=1000", 0), "1000", "1 000", 1): "log:3: the row needs",
		header + header:                          "log:4: a second job",
		header + "total_POSIX_BYTES_READ: 5\n":   "without --total",
		header + "POSIX\t0\t1\tPOSIX_BYTES_RE":   "log:3: the row lacks some of its 8 columns",
		header + rows(1, "BYTES_READ=1", 4):      "log:3: the row needs a rank below nprocs",
		header + rows(1, "BYTES_READ=1.2E+9", 0): "log:3: the row needs",
	} {
		if _, err := describe(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSpread(t *testing.T) {
	for ranks, want := range map[int]string{2: "n[1-2] 0 ", 8: "n[1-4] 2 ", 9: "n[1-4] 0 3(x1),2(x3)"} {
		spec := job.Spec{Nodes: "n[1-4]"}
		Description{Ranks: ranks}.Spread(&spec)
		if got := fmt.Sprintf("%s %d %s", spec.Nodes, spec.RanksPerNode, spec.TasksPerNode); got != want {
			t.Errorf("%d ranks: got %q, want %q", ranks, got, want)
		}
	}
}
