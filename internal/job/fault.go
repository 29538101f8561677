package job

import "fmt"

// Fault is something wrong with one key of a job. Its text starts with that key and a colon,
// so that Source.Locate finds the line even in an error that has crossed the network.
type Fault struct {
	Key     string
	Message string
	// Transient is true where the job is sound but the site cannot serve it now, as with no live route.
	Transient bool
}

func (f *Fault) Error() string { return f.Key + ": " + f.Message }

// Faultf returns a Fault of the job itself.
func Faultf(key, format string, args ...any) error {
	return &Fault{Key: key, Message: fmt.Sprintf(format, args...)}
}
