// Package units reads and writes sizes and bandwidths, such as "2GiB", "3020 MB/s" and "100Gb/s".
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseSize reads a number of bytes.
func ParseSize(text string) (int64, error) {
	value, perSecond, err := parse(text, "2GiB")
	switch {
	case err != nil:
		return 0, err
	case perSecond:
		return 0, fmt.Errorf("%.40q is a bandwidth; write a size, such as 2GiB", text)
	case value >= math.MaxInt64/2:
		return 0, fmt.Errorf("%.40q is more than 4EiB; check its unit", text)
	}
	return int64(math.Round(value)), nil
}

// ParseRate reads a bandwidth as bytes per second. A small b means bits.
func ParseRate(text string) (float64, error) {
	value, perSecond, err := parse(text, "500MB/s")
	if err == nil && !perSecond {
		return 0, fmt.Errorf("%.40q is a size; write a bandwidth, such as %.40s/s", text, strings.TrimSpace(text))
	}
	return value, err
}

func parse(text, example string) (value float64, perSecond bool, err error) {
	trimmed := strings.TrimSpace(text)
	unit := strings.TrimLeft(trimmed, "0123456789.,")
	number := trimmed[:len(trimmed)-len(unit)]
	if strings.Contains(number, ",") {
		return 0, false, fmt.Errorf("%.40q has a comma, which may mark thousands or decimals; write it like %s or 1.5GB", text, example)
	}
	value, err = strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, false, fmt.Errorf("%.40q does not start with a number of zero or more; write it like %s", text, example)
	}
	unit = strings.Join(strings.Fields(unit), "")
	if unit == "" {
		return 0, false, fmt.Errorf("%.40q has no unit; write it like %s", text, example)
	}
	for _, suffix := range []string{"/s", "/S", "/sec", "ps"} {
		unit, perSecond = strings.CutSuffix(unit, suffix)
		if perSecond {
			break
		}
	}
	scale, err := scaleOf(unit, perSecond)
	if err != nil {
		return 0, false, fmt.Errorf("%.40q %w; write it like %s", text, err, example)
	}
	value *= scale
	if value > 1e21 {
		return 0, false, fmt.Errorf("%.40q is beyond any machine; check its unit", text)
	}
	return value, perSecond, nil
}

func scaleOf(unit string, perSecond bool) (float64, error) {
	scale, prefix := 1.0, ""
	switch {
	case strings.HasSuffix(unit, "B"):
		prefix = strings.TrimSuffix(unit, "B")
	case strings.HasSuffix(unit, "bit"):
		scale, prefix = 0.125, strings.TrimSuffix(unit, "bit")
	case strings.HasSuffix(unit, "b") && perSecond && (unit == "b" || unit != strings.ToLower(unit)):
		scale, prefix = 0.125, strings.TrimSuffix(unit, "b")
	case strings.HasSuffix(unit, "b") && perSecond:
		return 0, fmt.Errorf("may mean bits (%s) or bytes (%s)", strings.ToUpper(unit[:1])+unit[1:], strings.ToUpper(unit))
	case strings.HasSuffix(unit, "b"): // nobody gives a file's size in bits
		prefix = strings.TrimSuffix(unit, "b")
	default:
		return 0, fmt.Errorf("has the unknown unit %.20q", unit)
	}
	if prefix == "" {
		return scale, nil
	}
	base := 1000.0
	letter, binary := strings.CutSuffix(strings.ToUpper(prefix), "I")
	if binary {
		base = 1024
	}
	power := strings.Index("KMGTPE", letter)
	if len(letter) != 1 || power < 0 {
		return 0, fmt.Errorf("has the unknown unit %.20q", unit)
	}
	return scale * math.Pow(base, float64(power+1)), nil
}

// Rate writes a bandwidth for people, rounded: "166.4 GB/s".
func Rate(bytesPerSecond float64) string {
	return rounded(bytesPerSecond, 1000, "B/s", "KB/s", "MB/s", "GB/s", "TB/s")
}

// Size writes a size for people, rounded: "1.5 GiB".
func Size(bytes int64) string {
	return rounded(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB", "PiB")
}

func rounded(value, base float64, names ...string) string {
	for ; math.Abs(value) >= base && len(names) > 1; names = names[1:] {
		value /= base
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + names[0]
}

// ExactRate writes a bandwidth so that ParseRate returns the very same number.
func ExactRate(bytesPerSecond float64) string {
	if megabytes := bytesPerSecond / 1e6; megabytes == math.Trunc(megabytes) && megabytes*1e6 == bytesPerSecond {
		return strconv.FormatFloat(megabytes, 'f', -1, 64) + "MB/s"
	}
	return strconv.FormatFloat(bytesPerSecond, 'f', -1, 64) + "B/s"
}

// ExactSize writes a size, in the largest unit that divides it.
func ExactSize(bytes int64) string {
	names := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for ; bytes != 0 && bytes%1024 == 0 && len(names) > 1; names = names[1:] {
		bytes /= 1024
	}
	return strconv.FormatInt(bytes, 10) + names[0]
}
