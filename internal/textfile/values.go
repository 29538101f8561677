package textfile

import (
	"fmt"
	"unicode"

	"ostler.example/ostler/internal/units"
)

// Rate is a bandwidth in bytes per second that a file gives with its unit.
type Rate float64

// UnmarshalText reads "3020MB/s" and the like.
func (r *Rate) UnmarshalText(text []byte) error {
	value, err := units.ParseRate(string(text))
	*r = Rate(value)
	return err
}

func (r Rate) String() string { return units.ExactRate(float64(r)) }

// Size is a number of bytes that a file gives with its unit.
type Size int64

// UnmarshalText reads "2GiB" and the like.
func (s *Size) UnmarshalText(text []byte) error {
	value, err := units.ParseSize(string(text))
	*s = Size(value)
	return err
}

func (s Size) String() string { return units.ExactSize(int64(s)) }

// CheckName accepts the names that stay plain text in a host list, a command line and a spreadsheet.
func CheckName(name string) error {
	if name == "" || len(name) > 255 {
		return fmt.Errorf("the name %.40q must have 1 to 255 characters", name)
	}
	for i, r := range name {
		if r == unicode.ReplacementChar {
			return fmt.Errorf("the name %.40q has a byte that is not UTF-8; save the file as UTF-8", name)
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && (i == 0 || r != '-' && r != '.') {
			return fmt.Errorf("the name %.40q has %q; use letters, digits and _, and after the first of them also - and dots", name, r)
		}
	}
	return nil
}
