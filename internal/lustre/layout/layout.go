// Package layout sets and reads the layouts of Lustre files through system calls alone.
package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Values of an Extent's fields that are not plain numbers.
const (
	EOF     = -1 // End: the end of the file
	AllOSTs = -1 // Count
	AnyOST  = -1 // Start: Lustre chooses
)

// Lustre's limits.
const (
	MaxStripes    = 2000
	MaxPoolLength = 15
	SizeUnit      = 64 << 10
)

// Layout says where a file's bytes go. A plain layout has one extent, and a progressive one (PFL) more.
// Extents that follow one which reaches the end of the file are those of another mirror.
type Layout []Extent

// Extent is the striping of one range of a file, from the end of the extent before it.
type Extent struct {
	End int64
	// Size and Count of the stripes are the file system's defaults where they are 0.
	Size  int64
	Count int
	// Start is a wish for the first OST: Lustre skips any that it cannot use.
	Start int
	// OSTs is an exact list that overrides Count and Start: Lustre gives these or fails.
	// In a layout that was read, it is empty for an extent that has no objects yet.
	OSTs  []int
	Pool  string
	OnMDT bool
	// Extension marks the room into which the extent before it extends itself. Size is then the step, in KiB.
	Extension bool
}

// Exact returns the plain layout of these OSTs. Naming one twice is overstriping.
func Exact(stripeSize int64, osts ...int) Layout {
	return Layout{{End: EOF, Size: stripeSize, Count: len(osts), Start: AnyOST, OSTs: osts}}
}

// The packed little-endian structures of Lustre's user API.
const (
	magicV1        = 0x0BD10BD0
	magicV3        = 0x0BD30BD0
	magicSpecific  = 0x0BD50BD0
	magicComposite = 0x0BD60BD0
	magicExtending = 0x0BD80BD0

	patternRAID0        = 0x001
	patternMDT          = 0x100
	patternOverstriping = 0x200

	unset        = 0xFFFF // a start of AnyOST, or a count of AllOSTs
	maxOST       = 0xFFDF
	instantiated = 0x10 // a component's flag: it has objects
	extension    = 0x40 // another flag: see Extent.Extension

	headerBytes    = 32
	poolBytes      = 16
	stripeBytes    = 24
	componentBytes = 48
)

var le = binary.LittleEndian

// Encode returns the bytes that ask Lustre for the layout.
func (l Layout) Encode() ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	if len(l) == 1 && l[0].End == EOF {
		return l[0].appendTo(nil), nil
	}
	data := make([]byte, headerBytes+componentBytes*len(l))
	var start int64
	for i, extent := range l {
		offset := len(data)
		data = extent.appendTo(data)
		entry := data[headerBytes+componentBytes*i:]
		le.PutUint64(entry[8:], uint64(start))
		le.PutUint64(entry[16:], uint64(extent.End))
		le.PutUint32(entry[24:], uint32(offset))
		le.PutUint32(entry[28:], uint32(len(data)-offset))
		if extent.Extension {
			le.PutUint32(entry[4:], extension)
		}
		start = max(extent.End, 0)
	}
	le.PutUint16(data[16:], uint16(l.Mirrors()-1))
	le.PutUint32(data, magicComposite)
	le.PutUint32(data[4:], uint32(len(data)))
	le.PutUint16(data[14:], uint16(len(l)))
	return data, nil
}

// Mirrors returns how many copies of its data a file has.
func (l Layout) Mirrors() (count int) {
	for _, extent := range l {
		if extent.End == EOF {
			count++
		}
	}
	return count
}

func (l Layout) check() error {
	// A file cannot be written beyond its last extent.
	if len(l) == 0 || len(l) > math.MaxUint16 || l[len(l)-1].End != EOF {
		return errors.New("the layout does not reach to the end of the file")
	}
	var start int64
	for i, e := range l {
		switch {
		case e.End != EOF && e.End <= start:
			return fmt.Errorf("extent %d ends at %d, which is not after %d", i+1, e.End, start)
		case e.Size < 0 || e.Size > math.MaxUint32 || e.Size%SizeUnit != 0 && !e.Extension:
			return fmt.Errorf("the stripe size %d is not a multiple of 64 KiB below 4 GiB", e.Size)
		case e.Count < AllOSTs || max(e.Count, len(e.OSTs)) > MaxStripes:
			return fmt.Errorf("a layout has from 1 to %d stripes", MaxStripes)
		case len(e.Pool) > MaxPoolLength || strings.ContainsRune(e.Pool, 0):
			return fmt.Errorf("%.40q is no pool name of at most %d bytes", e.Pool, MaxPoolLength)
		case e.Start < AnyOST || e.Start > maxOST || slices.ContainsFunc(e.OSTs, func(ost int) bool { return ost < 0 || ost > maxOST }):
			return fmt.Errorf("an OST index is outside 0-%d", maxOST)
		}
		start = max(e.End, 0)
	}
	return nil
}

// Overstriped reports whether the list names an OST more than once.
func (e Extent) Overstriped() bool {
	return len(slices.Compact(slices.Sorted(slices.Values(e.OSTs)))) < len(e.OSTs)
}

func (e Extent) appendTo(data []byte) []byte {
	magic, pattern, count, start := uint32(magicV1), uint32(patternRAID0), e.Count, e.Start
	switch {
	case e.OnMDT:
		pattern, count, start = patternMDT, 0, AnyOST
	case len(e.OSTs) > 0:
		magic, count, start = magicSpecific, len(e.OSTs), AnyOST
		if e.Overstriped() {
			pattern |= patternOverstriping
		}
	case e.Pool != "":
		magic = magicV3
	}
	data = le.AppendUint32(le.AppendUint32(data, magic), pattern)
	data = le.AppendUint32(append(data, make([]byte, 16)...), uint32(e.Size))
	data = le.AppendUint16(le.AppendUint16(data, uint16(count)), uint16(start))
	if magic != magicV1 {
		data = append(append(data, e.Pool...), make([]byte, poolBytes-len(e.Pool))...)
	}
	if magic == magicSpecific {
		for _, ost := range e.OSTs {
			data = le.AppendUint32(append(data, make([]byte, stripeBytes-4)...), uint32(ost))
		}
	}
	return data
}

var errShort = errors.New("the layout is cut short")

// Decode reads a layout as Lustre returns it, or as Encode writes it.
func Decode(data []byte) (Layout, error) {
	if len(data) < headerBytes {
		return nil, errShort
	}
	if magic := le.Uint32(data); magic != magicComposite && magic != magicExtending {
		extent, err := decodeExtent(data, EOF, true)
		if err != nil {
			return nil, err
		}
		return Layout{extent}, nil
	}
	count := int(le.Uint16(data[14:]))
	if count == 0 || len(data) < headerBytes+componentBytes*count {
		return nil, errShort
	}
	layout := make(Layout, count)
	for i := range layout {
		entry := data[headerBytes+componentBytes*i:]
		offset, size := int64(le.Uint32(entry[24:])), int64(le.Uint32(entry[28:]))
		if size < headerBytes || offset+size > int64(len(data)) {
			return nil, errShort
		}
		var err error
		layout[i], err = decodeExtent(data[offset:offset+size], int64(le.Uint64(entry[16:])), le.Uint32(entry[4:])&instantiated != 0)
		if err != nil {
			return nil, err
		}
		layout[i].Extension = le.Uint32(entry[4:])&extension != 0
	}
	return layout, nil
}

func decodeExtent(data []byte, end int64, hasObjects bool) (Extent, error) {
	signed := func(at int) int {
		if value := le.Uint16(data[at:]); value != unset {
			return int(value)
		}
		return -1
	}
	e := Extent{End: end, Size: int64(le.Uint32(data[24:])), Count: signed(28), Start: signed(30), OnMDT: le.Uint32(data[4:])&patternMDT != 0}
	magic, stripes := le.Uint32(data), data[headerBytes:]
	switch magic {
	case magicV1:
	case magicV3, magicSpecific:
		if len(stripes) < poolBytes {
			return Extent{}, errShort
		}
		e.Pool, _, _ = strings.Cut(string(stripes[:poolBytes]), "\x00")
		stripes = stripes[poolBytes:]
	default:
		return Extent{}, fmt.Errorf("the layout is of an unknown kind, %#08x", magic)
	}
	if e.Count <= 0 || len(stripes) == 0 || !hasObjects && magic != magicSpecific {
		return e, nil
	}
	if len(stripes) < stripeBytes*e.Count {
		return Extent{}, errShort
	}
	// Once there are objects, the place of the start holds a generation number.
	e.Start = AnyOST
	for i := range e.Count {
		e.OSTs = append(e.OSTs, int(le.Uint32(stripes[stripeBytes*(i+1)-4:])))
	}
	return e, nil
}
