package library

import (
	"encoding/binary"

	"ostler.example/ostler/internal/launch/names"
)

// This file is the other side of preload/src/format.h, which says what each field means.

const (
	releaseBytes  = 32
	maxExtents    = 16
	maxHeadBytes  = 256 << 10
	maxNamesBytes = 1024
)

var le = binary.LittleEndian

type section struct{ At, Size uint32 }

type planHead struct {
	Release                                   [releaseBytes]byte
	Version, Device                           uint64
	HeadSize, Files, WishSize, OSTLimit       uint32
	SmallFiles, _                             uint32
	ListPool, RootPool, AskedPool             [16]byte
	StopFile, Patterns, Names, Shared, Ladder section
}

// use says what a path that matches a pattern gets.
type use byte

const (
	useNamed use = iota
	useAdvised
	useLadder
)

// anything is a field that no template has. It matches any text, slashes included.
const anything = "/"

var fieldKinds = map[string]byte{
	names.Rank: 'r', names.File: 'f', names.Subfile: 'f', names.Dump: 'd', names.Node: '*', names.Wildcard: '*', anything: '/',
}

func appendPattern(data []byte, use use, parts []names.Part) []byte {
	var text []byte
	for _, part := range parts {
		text = append(text, part.Text...)
		if part.Field != "" {
			text = append(text, 0, fieldKinds[part.Field], byte(part.Width))
		}
	}
	return append(le.AppendUint16(append(data, byte(use)), uint16(len(text))), text...)
}

const (
	wishLadder = 1
	wishCounts = 2

	wishHeadBytes = 16
	extentBytes   = 16
)

type extent struct {
	end, stripeSize int64
	count           int
}

type wish struct {
	rank, number int
	flags        uint16
	extents      []extent
	osts         []int
}

func (w wish) size() int { return wishHeadBytes + extentBytes*len(w.extents) + 2*len(w.osts) }

func (w wish) appendTo(data []byte) []byte {
	data = le.AppendUint32(le.AppendUint32(data, uint32(w.rank)), uint32(w.number))
	for _, value := range []uint16{w.flags, uint16(len(w.extents)), uint16(len(w.osts)), 0} {
		data = le.AppendUint16(data, value)
	}
	for _, e := range w.extents {
		data = le.AppendUint32(le.AppendUint32(le.AppendUint64(data, uint64(e.end)), uint32(e.stripeSize)), uint32(uint16(e.count)))
	}
	for _, ost := range w.osts {
		data = le.AppendUint16(data, uint16(ost))
	}
	return data
}

// ostsOf returns the OSTs of a packed wish.
func ostsOf(data []byte) (osts []int) {
	at := wishHeadBytes + extentBytes*int(le.Uint16(data[10:]))
	for i := 0; i < int(le.Uint16(data[12:])) && at+2*i+2 <= len(data); i++ {
		osts = append(osts, int(le.Uint16(data[at+2*i:])))
	}
	return osts
}

const (
	eventPlanned = iota + 1
	eventRefused
	eventDifferent
	_ // Only the library reads the events of small files.
	eventLarge
)

type event struct {
	Kind, Error           uint16
	Identity, Rank, Index uint32
	Version, Size         uint64
	Device, Inode         uint64
	Time                  int64
	Wasted                [2]uint32
}
