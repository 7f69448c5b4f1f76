package socket

import (
	"bytes"
	"io"
	"os"
	"testing"
	"time"
)

const soon = 20 * time.Millisecond

func TestAReadEndsAtTheLatestDeadlineThatWasSet(t *testing.T) {
	for name, c := range map[string]struct{ before, during time.Duration }{
		"made later":  {5 * soon, 10 * soon},
		"made sooner": {time.Hour, 2 * soon},
	} {
		ours, _ := pair(t)
		start := time.Now()
		_ = ours.SetReadDeadline(start.Add(c.before))
		time.AfterFunc(soon, func() { _ = ours.SetReadDeadline(start.Add(c.during)) })
		_, err := ours.Read(make([]byte, 1))
		if took := time.Since(start); !os.IsTimeout(err) || took < c.during || took > time.Minute {
			t.Errorf("%s: %v after %s", name, err, took)
		}
	}
}

func TestADeadlineLongAgoEndsAReadAndLeavesTheNextOneAlone(t *testing.T) {
	ours, theirs := pair(t)
	one := make([]byte, 1)
	time.AfterFunc(soon, func() { _ = ours.SetReadDeadline(time.Unix(1, 0)) })
	for _, read := range []string{"under way", "that begins later"} {
		if _, err := ours.Read(one); !os.IsTimeout(err) {
			t.Fatalf("a read %s: %v", read, err)
		}
	}

	_ = ours.SetReadDeadline(time.Time{})
	time.AfterFunc(soon, func() { _, _ = theirs.Write([]byte("x")) })
	if n, err := ours.Read(one); n != 1 || err != nil {
		t.Errorf("with no deadline: %d, %v", n, err)
	}
}

func TestAWriteGoesOnPastAnEarlierDeadline(t *testing.T) {
	ours, theirs := pair(t)
	sent := noise(32 << 20) // more than the kernel takes without a reader
	_ = ours.SetDeadline(time.Now().Add(5 * soon))
	first, _ := ours.Write(sent[:1])
	_ = ours.SetDeadline(time.Now().Add(time.Minute))

	received := make(chan []byte)
	time.AfterFunc(10*soon, func() {
		got, _ := io.ReadAll(theirs)
		received <- got
	})
	rest, err := ours.Write(sent[first:])
	_ = ours.Close()
	if got := <-received; err != nil || first+rest != len(sent) || !bytes.Equal(got, sent) {
		t.Errorf("wrote %d and got %d bytes of %d, and %v", first+rest, len(got), len(sent), err)
	}
}

func TestDeadlinesThatAreNotReachedLeaveTheSocketAlone(t *testing.T) {
	moves := 0
	d := deadline{setOnSocket: func(time.Time) error {
		moves++
		return nil
	}}
	for range 10 {
		for _, to := range []time.Time{time.Now().Add(time.Hour), time.Unix(1, 0), {}} {
			d.set(to)
			_, _ = d.call(io.Discard.Write, nil)
		}
	}
	if moves != 1 {
		t.Errorf("the socket's deadline was moved %d times", moves)
	}
}
