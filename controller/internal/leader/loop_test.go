package leader

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/store/storetest"
)

// slowStore takes a millisecond for each kilobyte and each write, and like etcd takes only deletes when it is full.
type slowStore struct {
	storetest.Memory
	full chan struct{} // holds a value while the store is full
}

func (s *slowStore) Apply(ctx context.Context, changes ...store.Change) error {
	for _, change := range changes {
		time.Sleep(time.Duration(1+len(change.Value)>>10) * time.Millisecond)
		if len(s.full) > 0 && change.Value != nil {
			return store.ErrFull
		}
	}
	return s.Memory.Apply(ctx, changes...)
}

type loopRig struct {
	*Loop
	t  *testing.T
	kv *slowStore
}

// withLoop runs a test on a fake clock, with a loop that setUp may prepare.
func withLoop(t *testing.T, setUp func(*Loop), test func(t *testing.T, r loopRig)) {
	synctest.Test(t, func(t *testing.T) {
		kv := &slowStore{full: make(chan struct{}, 1)}
		r := loopRig{NewLoop(t.Context(), kv, nil, slog.New(slog.DiscardHandler)), t, kv}
		if setUp != nil {
			setUp(r.Loop)
		}
		ended := make(chan struct{})
		t.Cleanup(func() { <-ended })
		go func() { r.Run(); close(ended) }()
		test(t, r)
	})
}

// write takes changes as "key=value", or as "key" to delete it.
func (r loopRig) write(texts ...string) <-chan error {
	var changes []store.Change
	for _, text := range texts {
		key, value, set := strings.Cut(text, "=")
		change := store.Change{Key: key}
		if set {
			change.Value = []byte(value)
		}
		changes = append(changes, change)
	}
	outcome := make(chan error, 2)
	r.Post(func(time.Time) { r.Write(func(_ time.Time, err error) { outcome <- err }, changes...) })
	return outcome
}

func (r loopRig) wantStored(key, want string) {
	r.t.Helper()
	if got, _ := r.kv.Get(r.t.Context(), key); string(got) != want {
		r.t.Errorf("%s is stored as %.20q, want %.20q", key, got, want)
	}
}

var largeValue = strings.Repeat("x", 10*largeWrite)

func TestSmallWritePassesALargeOneUnlessTheyShareAKey(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		large, same, other := r.write("a="+largeValue, "b=1"), r.write("a=2"), r.write("c=3")
		if err := <-other; err != nil || len(large) > 0 || len(same) > 0 {
			t.Errorf("the other key's write ended with %v, after %d of those before it; want nil and 0", err, len(large)+len(same))
		}
		if err := errors.Join(<-large, <-same); err != nil {
			t.Error(err)
		}
		r.wantStored("a", "2")
		r.wantStored("b", "1")
	})
}

func TestWaitingWritesShareATransaction(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		outcomes := []<-chan error{r.write("a=0")}
		for range 2 * store.MaxChanges {
			outcomes = append(outcomes, r.write("a=1"), r.write("b=1"))
		}
		for _, outcome := range append(outcomes, r.write("a=2")) {
			if err := <-outcome; err != nil {
				t.Error(err)
			}
		}
		r.wantStored("a", "2")
		if got := r.kv.Writes(); got != 2 {
			t.Errorf("there were %d transactions, want 2", got)
		}
	})
}

func TestFullStoreFailsCallersAtOnceAndLosesNothing(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		<-r.write("old=1")
		r.kv.full <- struct{}{}
		first, undone, behind, deletion := r.write("a=1", "b=1"), r.write("c=1"), r.write("a=2"), r.write("old")
		got := []error{<-first, <-undone, <-behind, <-deletion, <-r.write("c")}
		if want := []error{store.ErrFull, store.ErrFull, store.ErrFull, nil, nil}; !slices.Equal(got, want) {
			t.Errorf("the writes ended with %v, want %v", got, want)
		}
		time.Sleep(time.Minute)
		<-r.kv.full
		time.Sleep(5 * time.Second)
		for key, want := range map[string]string{"a": "2", "b": "1", "c": "", "old": ""} {
			r.wantStored(key, want)
		}
		if len(first) > 0 {
			t.Error("a caller was told twice")
		}
	})
}

func TestFlushStoresWhatWasPutOff(t *testing.T) {
	withLoop(t, func(l *Loop) {
		l.OnStop(func(time.Time) { l.Write(nil, store.Change{Key: "a", Value: []byte(largeValue)}) })
	}, func(t *testing.T, r loopRig) {
		r.Flush(t.Context())
		r.wantStored("a", largeValue)
	})
}

func TestFlushWaitsForAWriteThatIsBeingEncoded(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		r.Post(func(time.Time) {
			env{Loop: r.Loop}.writeLater(Small, nil, func() []store.Change {
				time.Sleep(time.Minute)
				return []store.Change{{Key: "a", Value: []byte("late")}}
			})
		})
		r.Flush(t.Context())
		r.wantStored("a", "late")
	})
}

func TestAWriteThatCannotBeEncodedIsAnswered(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		outcome := make(chan error, 1)
		r.Post(func(time.Time) {
			env{Loop: r.Loop}.writeLater(Small, func(_ time.Time, err error) { outcome <- err }, func() []store.Change { panic("a bug") })
		})
		if err := <-outcome; !errors.Is(err, errPanicked) {
			t.Errorf("the write ended with %v, want %v", err, errPanicked)
		}
	})
}

func TestLargePlansDelayNoSmallOne(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		began, done := time.Now(), make(chan time.Time)
		r.Post(func(time.Time) {
			for range 1000 {
				r.Work(Large, func(ctx context.Context) func(time.Time) { <-ctx.Done(); return nil })
				r.Work(Small, func(context.Context) func(time.Time) { panic("a bug") })
			}
			r.Work(Small, func(context.Context) func(time.Time) { return func(now time.Time) { done <- now } })
		})
		if waited := (<-done).Sub(began); waited != 0 {
			t.Errorf("the small plan waited %s", waited)
		}
	})
}

func TestTimersKeepTheirPeriodAndSurviveAPanic(t *testing.T) {
	fired := 0
	withLoop(t, func(l *Loop) {
		l.Every(tick, func(time.Time) { panic("a bug") })
		l.Every(time.Second, func(time.Time) { fired++ })
	}, func(t *testing.T, r loopRig) {
		time.Sleep(10*time.Second + tick)
		if err := r.Do(t.Context(), func(time.Time) { panic("a bug") }); !errors.Is(err, errPanicked) {
			t.Errorf("a call that panics ended with %v, want %v", err, errPanicked)
		}
		if fired != 11 {
			t.Errorf("a timer of 1 s fired %d times in 10 s, want 11", fired)
		}
	})
}

func TestCallThatWasGivenUpIsNotRun(t *testing.T) {
	withLoop(t, nil, func(t *testing.T, r loopRig) {
		r.Post(func(time.Time) { time.Sleep(time.Second) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := r.Do(ctx, func(time.Time) { t.Error("the event ran") }); err == nil {
			t.Error("Do reported success")
		}
		time.Sleep(2 * time.Second)
	})
}
