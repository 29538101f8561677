package lustre

import (
	"regexp"
	"strconv"
	"strings"
)

const (
	// longestJobID is where a client cuts an id short.
	longestJobID = 31
	// separators part an id's fields more surely than a dot, which programs' and hosts' names also hold.
	separators = ":@|,;"
)

// JobID is what an id in job_stats says.
type JobID struct {
	// Job is the scheduler's id. For a process outside any job, such as "dd.1000", it is the whole id.
	Job string
	// User is the uid in decimal, and Host the client's name. Each is empty unless the id gives it.
	User, Host string
}

// JobIDFormat reads the ids that clients make from one value of jobid_name.
// The zero value knows no format, and goes by each id's shape.
type JobIDFormat struct{ patterns []*regexp.Regexp }

var jobIDField = regexp.MustCompile(`%(?:\.\d*)?(j\?%.|.?)|[^%\s]`)

// NewJobIDFormat takes a value of jobid_name, such as "%j:%u:%H".
func NewJobIDFormat(name string) (format JobIDFormat) {
	// A server shows Lustre's default until the site sets it there too, so the default says nothing of the clients.
	name = strings.TrimSpace(name)
	if name == "%e.%u" || strings.Count(name, "%") < 2 && !strings.Contains(name[min(1, len(name)):], "%j") {
		return format
	}
	const host, shortHost = `(?P<h>[\w.-]*)`, `(?P<h>[\w-]*)`
	// Programs and hosts may hold the format's separators, so a job's id that starts with a digit is looked for first.
	for _, job := range []string{`(?P<j>\d.*?|)`, `(?P<j>.*?)`} {
		fields := map[string]string{"j": job, "j?%H": `(?:(?P<j>\d.*?)|` + shortHost + `)`, "j?%h": `(?:(?P<j>\d.*?)|` + host + `)`,
			"u": `(?P<u>\d+)`, "g": `\d+`, "p": `\d+`, "e": `[^\n` + separators + `]*`, "h": host, "H": shortHost}
		var parts []string
		for _, match := range jobIDField.FindAllStringSubmatch(strings.ToValidUTF8(name, "?"), -1) {
			if match[0][0] == '%' {
				parts = append(parts, fields[match[1]])
			} else {
				parts = append(parts, regexp.QuoteMeta(match[0]))
			}
		}
		// Parse puts a line end after an id that may have been cut short, and it stands for any parts that are missing.
		pattern, err := regexp.Compile(`^(?:` + strings.Join(parts, `(?:\n$|`) + `\n?$` + strings.Repeat(`)`, len(parts)))
		if err != nil || len(parts) == 0 {
			return JobIDFormat{}
		}
		format.patterns = append(format.patterns, pattern)
	}
	return format
}

// Parse reads an id. One that does not fit the format is read by its shape, since clients need not all agree.
func (f JobIDFormat) Parse(id string) JobID {
	for _, pattern := range f.patterns {
		match := pattern.FindStringSubmatchIndex(id)
		if match == nil && len(id) == longestJobID {
			match = pattern.FindStringSubmatchIndex(id + "\n")
		}
		if match == nil {
			continue
		}
		parsed := JobID{Job: id}
		for i, field := range pattern.SubexpNames() {
			start, end := match[2*i], match[2*i+1]
			if field == "" || start == end {
				continue
			}
			// A number that the cut may have shortened would be that of another job or user.
			value := id[start:end]
			switch cut := end == longestJobID && isNumber(value); {
			case field == "h":
				parsed.Host = value
			case field == "j" && !cut:
				parsed.Job = JobKey(value)
			case field == "u" && !cut && isNumber(value):
				parsed.User = value
			}
		}
		return parsed
	}
	return guessJobID(id)
}

// JobKey returns the form in which agents report a scheduler's id: "1234" for PBS's "1234.server".
func JobKey(id string) string { return guessJobID(id).Job }

// leadingNumber matches a scheduler's number, with the index of a PBS array, and the separator after it.
var leadingNumber = regexp.MustCompile(`^([1-9]\d*(?:\[\d*\])?)($|[^[:alnum:]])`)

// guessJobID reads the forms in common use, in which a job comes before its user, and a host after both.
func guessJobID(id string) JobID {
	parsed, separator := JobID{Job: id}, "."
	if at := strings.IndexAny(id, separators); at >= 0 {
		separator = id[at : at+1]
	}
	fields := strings.Split(id, separator)
	var numbers []int
	for i, field := range fields {
		// The last field of an id that was cut short is not whole.
		if isNumber(field) && (len(id) != longestJobID || i < len(fields)-1) {
			numbers = append(numbers, i)
		}
	}
	switch lead := leadingNumber.FindStringSubmatch(id); {
	case lead != nil:
		parsed.Job = lead[1]
		if len(numbers) > 0 && numbers[0] == 0 {
			numbers = numbers[1:]
		}
	case separator == ".":
		// This is Lustre's default, "%e.%u", where the program's name may hold numbers of its own.
		numbers = numbers[max(0, len(numbers)-1):]
	case fields[0] != "" && (len(numbers) > 1 || len(numbers) == 1 && len(fields) == 2) && fields[numbers[0]] != "0":
		parsed.Job, numbers = fields[numbers[0]], numbers[1:]
	}
	if len(numbers) > 0 {
		parsed.User = fields[numbers[0]]
		if rest := fields[numbers[0]+1:]; len(rest) > 0 && !isNumber(rest[0]) {
			parsed.Host = rest[0]
		}
	}
	return parsed
}

// isNumber reports whether text is a uid or a job's number as Lustre prints one, with no leading zeros.
func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 32)
	return err == nil && (text[0] != '0' || len(text) == 1)
}
