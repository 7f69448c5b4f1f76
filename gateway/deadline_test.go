package gateway

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestADeadlineEndsAsAContextDoes(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(d *deadline, cancelParent func())
		want error
	}{
		"its time":   {func(*deadline, func()) { time.Sleep(time.Second) }, context.DeadlineExceeded},
		"its parent": {func(_ *deadline, cancelParent func()) { cancelParent() }, context.Canceled},
		"its end":    {func(d *deadline, _ func()) { d.end() }, context.Canceled},
	} {
		for _, awaited := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithTimeout(t.Context(), time.Hour)
				defer cancelParent()
				d := &deadline{Context: parent, at: time.Now().Add(time.Second)}
				defer d.end()
				if at, _ := d.Deadline(); d.Err() != nil || !at.Equal(d.at) || d.armed.Load() {
					t.Fatalf("at first it has the error %v and the deadline %v", d.Err(), at)
				}
				var watched context.Context = d
				if awaited {
					child, cancel := context.WithCancel(d)
					defer cancel()
					watched = child
				}
				c.end(d, cancelParent)
				synctest.Wait()
				if err := watched.Err(); !errors.Is(err, c.want) || !errors.Is(context.Cause(watched), c.want) {
					t.Fatalf("after %s, awaited %v: %v, want %v", name, awaited, err, c.want)
				}
				<-watched.Done()
			})
		}
	}
}
