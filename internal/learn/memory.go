package learn

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// lifetime is how long a program that is not run again is remembered.
	lifetime = 60 * 24 * time.Hour
	// A user's oldest program makes room for their newest, and only beyond maxPrograms another user's.
	maxPerUser, maxPrograms = 200, 20_000
	// maxMisses is how many runs in a row must do little I/O for a program to be forgotten. One may have crashed.
	maxMisses = 2
)

// Key names a user's program.
type Key struct {
	// User is a uid, or -1.
	User    int64  `json:"user"`
	Program string `json:"program"`
}

// Lesson is what is remembered of a program. It is stored as JSON.
type Lesson struct {
	Key
	Description
	// Runs counts the runs in a row that agree with the description, and Misses those since that did little I/O.
	Runs   int `json:"runs"`
	Misses int `json:"misses,omitempty"`
	// Changes counts the runs in a row that each differed from the one before.
	Changes int       `json:"changes,omitempty"`
	Seen    time.Time `json:"seen"`
}

// Steady is false for a name under which the user runs all sorts of things, so that the last run says nothing of the next.
func (l Lesson) Steady() bool { return l.Changes < 2 }

// String is for people: "ior writes 64 files of about 2 GiB, each by one rank (3 runs)".
func (l Lesson) String() string {
	if l.Runs == 1 {
		return fmt.Sprintf("%s %s (1 run)", l.Program, l.Description)
	}
	return fmt.Sprintf("%s %s (%d runs)", l.Program, l.Description, l.Runs)
}

// Memory holds the lessons.
type Memory struct {
	lessons map[Key]Lesson
	perUser map[int64]int
	// store is told of each change. A nil lesson is one that was forgotten.
	store func(Key, *Lesson)
}

// NewMemory returns a memory with the lessons that were stored.
func NewMemory(stored []Lesson, store func(Key, *Lesson)) *Memory {
	m := &Memory{lessons: map[Key]Lesson{}, perUser: map[int64]int{}, store: store}
	for _, lesson := range stored {
		m.lessons[lesson.Key] = lesson
		m.perUser[lesson.User]++
	}
	return m
}

// Recall returns what to expect of a program's next run, if anything.
func (m *Memory) Recall(key Key) (Lesson, bool) {
	lesson, ok := m.lessons[key]
	return lesson, ok && lesson.Steady()
}

// Learn takes in a run that has ended.
func (m *Memory) Learn(now time.Time, key Key, run Description) {
	lesson, known := m.lessons[key]
	switch little := run == (Description{}); {
	case little && !known:
		return
	case little && lesson.Misses+1 >= maxMisses:
		m.forget(key)
		return
	case little:
		lesson.Misses++
	case !known:
		m.makeRoom(key.User)
		m.perUser[key.User]++
		lesson = Lesson{Key: key, Description: run, Runs: 1, Seen: now}
	case run.agrees(lesson.Description):
		lesson = Lesson{Key: key, Description: run, Runs: lesson.Runs + 1, Seen: now}
	default:
		lesson = Lesson{Key: key, Description: run, Runs: 1, Changes: lesson.Changes + 1, Seen: now}
	}
	m.lessons[key] = lesson
	m.store(key, &lesson)
}

func (m *Memory) makeRoom(user int64) {
	own := m.perUser[user] >= maxPerUser
	if !own && len(m.lessons) < maxPrograms {
		return
	}
	var oldest Lesson
	for _, lesson := range m.lessons {
		if (!own || lesson.User == user) && (oldest.Runs == 0 || lesson.Seen.Before(oldest.Seen)) {
			oldest = lesson
		}
	}
	m.forget(oldest.Key)
}

func (m *Memory) forget(key Key) {
	delete(m.lessons, key)
	m.perUser[key.User]--
	m.store(key, nil)
}

// Expire forgets the programs that have not been run for long.
func (m *Memory) Expire(now time.Time) {
	for key, lesson := range m.lessons {
		if now.Sub(lesson.Seen) > lifetime {
			m.forget(key)
		}
	}
}

// List returns the lessons of the users that pass a test, newest first.
func (m *Memory) List(visible func(user int64) bool) (list []Lesson) {
	for _, lesson := range m.lessons {
		if visible(lesson.User) {
			list = append(list, lesson)
		}
	}
	slices.SortFunc(list, func(a, b Lesson) int { return cmp.Or(b.Seen.Compare(a.Seen), cmp.Compare(a.Program, b.Program)) })
	return list
}
