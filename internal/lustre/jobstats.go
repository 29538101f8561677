package lustre

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
)

// Work is what a target has done, for one entry of job_stats or for everybody.
type Work struct {
	Traffic
	// Requests counts the reads and writes.
	Requests uint64
	// Operations counts those on metadata. Microseconds is their time on the server, which is 0 before Lustre 2.14.
	Operations, Microseconds uint64
}

// Since returns the work done since an earlier reading. There is none to give if the counters were cleared meanwhile.
func (w Work) Since(before Work) (change Work, known bool) {
	if w.Read < before.Read || w.Written < before.Written || w.Requests < before.Requests ||
		w.Operations < before.Operations || w.Microseconds < before.Microseconds {
		return Work{}, false
	}
	return Work{
		Traffic{w.Read - before.Read, w.Written - before.Written},
		w.Requests - before.Requests, w.Operations - before.Operations, w.Microseconds - before.Microseconds,
	}, true
}

// Plus returns the sum of two.
func (w Work) Plus(more Work) Work {
	return Work{
		Traffic{w.Read + more.Read, w.Written + more.Written},
		w.Requests + more.Requests, w.Operations + more.Operations, w.Microseconds + more.Microseconds,
	}
}

// isOperation reports whether a counter is of requests for metadata. It leaves out those that count a request
// a second time: mknod, which rises with open for each file created, and the kinds of rename.
func isOperation(name string) bool {
	switch name {
	case "open", "close", "link", "unlink", "mkdir", "rmdir", "rename", "getattr", "setattr", "getxattr", "setxattr", "statfs", "sync", "migrate":
		return true
	}
	return false
}

// ParseJobStats reads the job_stats of an OST or an MDT as a stream, since it can hold many megabytes. Entries with
// no work in them are left out. With no jobs at all, Lustre 2.17 prints not even the heading.
func ParseJobStats(r io.Reader) (map[string]Work, error) {
	jobs := map[string]Work{}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 32<<10), bufio.MaxScanTokenSize)
	var id []byte
	var work Work
	endEntry := func() {
		if work != (Work{}) {
			name := unquoteJobID(string(id))
			jobs[name], work = jobs[name].Plus(work), Work{} // Ids that Lustre cut short can repeat.
		}
	}
	recognised, empty := false, true
	for number := 1; scanner.Scan(); number++ {
		empty = empty && len(bytes.TrimSpace(scanner.Bytes())) == 0
		key, value, _ := bytes.Cut(bytes.TrimLeft(scanner.Bytes(), " -"), []byte(":"))
		switch string(key) {
		case "job_stats":
			recognised = true
		case "job_id":
			endEntry()
			id = append(id[:0], bytes.TrimSpace(value)...)
		case "read_bytes", "write_bytes":
			sum, found := field(value, "sum:")
			if !found {
				return nil, syntaxErrorf(number, "%s has no sum", key)
			}
			samples, _ := field(value, "samples:")
			work.Requests += samples
			if string(key) == "read_bytes" {
				work.Read += sum
			} else {
				work.Written += sum
			}
		default:
			if isOperation(string(key)) {
				work = work.Plus(parseOperation(value))
			}
		}
	}
	if err := scanner.Err(); err != nil {
		return nil, err
	}
	if !recognised && !empty {
		return nil, errors.New(`there is no "job_stats:" line`)
	}
	endEntry()
	return jobs, nil
}

func parseOperation(counter []byte) (work Work) {
	work.Operations, _ = field(counter, "samples:")
	if work.Operations > 0 && bytes.Contains(counter, []byte("usec")) {
		work.Microseconds, _ = field(counter, "sum:")
	}
	return work
}

// field returns a number in a counter such as "{ samples: 1, unit: bytes, sum: 5 }".
func field(counter []byte, name string) (value uint64, found bool) {
	_, after, _ := bytes.Cut(counter, []byte(name))
	value, err := strconv.ParseUint(string(bytes.TrimSpace(after[:max(bytes.IndexAny(after, ",}"), 0)])), 10, 64)
	return value, err == nil
}

// unquoteJobID undoes the quotes and \xNN escapes of newer releases. Users choose their job ids,
// and protobuf refuses a whole message for one string that is not UTF-8.
func unquoteJobID(id string) string {
	if strings.HasPrefix(id, `"`) {
		if plain, err := strconv.Unquote(id); err == nil {
			id = plain
		}
	}
	return strings.ToValidUTF8(id, "?")
}

// ParseOperations adds up the metadata operations in an MDT's md_stats.
func ParseOperations(text []byte) (work Work, err error) {
	if !bytes.Contains(text, []byte("snapshot_time")) {
		return work, errors.New("there is no snapshot_time, so this is not a stats file")
	}
	for number, line := range lines(text) {
		if fields := strings.Fields(line); isOperation(fields[0]) && len(fields) > 1 {
			samples, err := strconv.ParseUint(fields[1], 10, 64)
			if err != nil {
				return Work{}, syntaxErrorf(number, "%s has %q samples, not a count", fields[0], fields[1])
			}
			work.Operations += samples
		}
	}
	return work, nil
}
