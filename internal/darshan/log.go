// Package darshan describes a job's I/O from the text that darshan-parser prints for its log.
package darshan

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/textfile"
)

const (
	// maxRecords bounds the pairs of a file and a rank, and with them the memory. The text itself is never held whole.
	maxRecords = 10_000_000
	maxLine    = 1 << 20
	// allRanks is the rank of a record that sums up a file which every rank opened.
	allRanks = -1
)

// Log is what matters here of one job's log.
type Log struct {
	name  string
	ranks int
	// incomplete says that Darshan ran out of room for files.
	incomplete bool
	records    map[recordKey]*record
}

type recordKey struct {
	file  uint64
	rank  int32
	stdio bool
}

// The directions index a record's counters.
const (
	write = iota
	read
)

// record is what one rank, or all, did with a file through one interface. MPI-IO and HDF5 end in these, so are not read.
type record struct {
	moved, lastByte [2]int64
	// The most common sizes of a call and how often each was used, and the most common gap between two calls.
	access, accesses [4]int64
	gap              int64
	// slowestBytes is what the slowest of all ranks moved.
	slowestBytes int64
	onLustre     bool
}

var counters = map[string]func(*record) *int64{
	"BYTES_WRITTEN":      func(r *record) *int64 { return &r.moved[write] },
	"BYTES_READ":         func(r *record) *int64 { return &r.moved[read] },
	"MAX_BYTE_WRITTEN":   func(r *record) *int64 { return &r.lastByte[write] },
	"MAX_BYTE_READ":      func(r *record) *int64 { return &r.lastByte[read] },
	"ACCESS1_ACCESS":     func(r *record) *int64 { return &r.access[0] },
	"ACCESS2_ACCESS":     func(r *record) *int64 { return &r.access[1] },
	"ACCESS3_ACCESS":     func(r *record) *int64 { return &r.access[2] },
	"ACCESS4_ACCESS":     func(r *record) *int64 { return &r.access[3] },
	"ACCESS1_COUNT":      func(r *record) *int64 { return &r.accesses[0] },
	"ACCESS2_COUNT":      func(r *record) *int64 { return &r.accesses[1] },
	"ACCESS3_COUNT":      func(r *record) *int64 { return &r.accesses[2] },
	"ACCESS4_COUNT":      func(r *record) *int64 { return &r.accesses[3] },
	"STRIDE1_STRIDE":     func(r *record) *int64 { return &r.gap },
	"SLOWEST_RANK_BYTES": func(r *record) *int64 { return &r.slowestBytes },
}

// Parse reads the output of darshan-parser for a log of version 3, gzipped or not. Errors call it by the name.
func Parse(name string, input io.Reader) (*Log, error) {
	buffered := bufio.NewReader(input)
	input = buffered
	start, _ := buffered.Peek(16) // A file that is shorter is refused below.
	if bytes.HasPrefix(start, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, textfile.Errorf(name, 0, "%w", err)
		}
		input = unzipped
	} else if len(start) > 4 && start[1] == '.' && start[4] == 0 { // A log starts with its version, such as "3.41".
		return nil, textfile.Errorf(name, 0, "this is Darshan's binary log; give what darshan-parser prints for it")
	}
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	log, number := &Log{name: name, records: map[recordKey]*record{}}, 0
	for lines.Scan() {
		number++
		if err := log.add(strings.TrimSpace(lines.Text())); err != nil {
			return nil, textfile.Errorf(name, number, "%w", cmp.Or(lines.Err(), err))
		}
	}
	if err := lines.Err(); err != nil {
		return nil, textfile.Errorf(name, number+1, "%w; give what darshan-parser prints, whole", err)
	} else if log.ranks == 0 {
		return nil, textfile.Errorf(name, 0, "%w", errNoHeader)
	}
	return log, nil
}

// scanLines is bufio.ScanLines, but also ends a line at a lone carriage return.
func scanLines(data []byte, atEOF bool) (int, []byte, error) {
	if at := bytes.IndexAny(data, "\r\n"); at >= 0 && at+1 < len(data) && data[at] == '\r' && data[at+1] != '\n' {
		return at + 1, data[:at], nil
	}
	return bufio.ScanLines(data, atEOF)
}

var errNoHeader = errors.New(`the line "# nprocs:" is missing; give what darshan-parser prints, with its header`)

func (l *Log) add(line string) error {
	if comment, found := strings.CutPrefix(line, "#"); found {
		return l.addComment(strings.TrimSpace(comment))
	}
	if !strings.HasPrefix(line, "POSIX") && !strings.HasPrefix(line, "STDIO") {
		return nil
	}
	// The columns are module, rank, file's id, counter, value, path, mount point and kind of file system. A path may hold spaces.
	fields := strings.Split(line, "\t")
	if len(fields) == 1 { // Copying from a terminal turns tabs into spaces.
		fields = strings.Fields(line)
	}
	if len(fields) < 7 {
		return errors.New("the row lacks some of its 8 columns, which tabs part; run darshan-parser again")
	} else if l.ranks == 0 {
		return errNoHeader
	}
	counter := counters[strings.TrimPrefix(fields[3], fields[0]+"_")]
	if counter == nil || strings.HasPrefix(fields[5], "<STD") {
		return nil
	}
	rank, errRank := strconv.ParseInt(fields[1], 10, 32)
	file, errFile := strconv.ParseUint(fields[2], 10, 64)
	value, errValue := strconv.ParseInt(fields[4], 10, 64)
	if errors.Join(errRank, errFile, errValue) != nil || rank < allRanks || int(rank) >= l.ranks {
		return errors.New("the row needs a rank below nprocs, a file's id and a whole number; run darshan-parser again")
	}
	key := recordKey{file, int32(rank), fields[0] == "STDIO"}
	if l.records[key] == nil {
		if len(l.records) == maxRecords {
			return errors.New("the log has over 10,000,000 records, the limit; describe the job with flags")
		}
		l.records[key] = &record{onLustre: fields[len(fields)-1] == "lustre"}
	}
	*counter(l.records[key]) = max(value, 0) // Darshan gives -1 for what it could not count.
	return nil
}

func (l *Log) addComment(comment string) error {
	key, value, _ := strings.Cut(comment, ":")
	value = strings.TrimSpace(value)
	switch {
	case key == "darshan log version" && strings.HasPrefix(value, "2."):
		return errors.New("logs of Darshan 2 are not read; describe the job with flags")
	case key == "nprocs" && l.ranks != 0:
		return errors.New("a second job starts here; give one job's log")
	case key == "nprocs":
		ranks, err := strconv.Atoi(value)
		if err != nil || ranks < 1 || ranks > job.MaxRanks {
			return errors.New("nprocs must be from 1 to 10,000,000")
		}
		l.ranks = ranks
	case strings.Contains(value, "POSIX module contains incomplete data"), strings.Contains(value, "STDIO module contains incomplete data"):
		l.incomplete = true
	}
	return nil
}
