package steps_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// after lets the test's clock run, and checks how often the pipeline of a trigger has.
func (p pipeline) after(t *testing.T, wait time.Duration, runs uint64) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if got := (pipeline{Plan: p.set.Plans()[1]}).label(0).Totals().Calls; got != runs {
		t.Fatalf("at %s there have been %d runs, want %d", time.Now().Format("04:05.000"), got, runs)
	}
}

const classify = `{t: CLASSIFIER_OUTPUT, returnProb: false, returnLabel: false}`

func TestSimpleLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := open(t, `{t: SIMPLE_LOOP_TRIGGER, frequencyMs: 100, data: {y: [1, 2]}}`, classify)
		for range 3 {
			p.expect(t, `{'y':[9,0]}`, `{'y':[1,2],'index':1}`)
		}
		p.after(t, 99*time.Millisecond, 1)
		p.after(t, 901*time.Millisecond, 11)

		reloaded, err := p.load(t, `{t: SIMPLE_LOOP_TRIGGER, frequencyMs: 1000, data: {y: [2, 1]}}`, classify)
		must(t, err)
		must(t, p.set.Close())
		reloaded.expect(t, `{}`, `{'y':[2,1],'index':0}`)
		reloaded.after(t, 2*time.Second, 14)
		must(t, reloaded.set.Close())
		reloaded.after(t, time.Minute, 14)
	})
}

func TestTimeLoop(t *testing.T) {
	for _, offset := range []string{"250", "-750", "3250"} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(600 * time.Millisecond)
			p := open(t, `{t: TIME_LOOP_TRIGGER, frequencyMs: 1000, offset: `+offset+`, data: {y: [1]}}`, classify)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			_, err := p.try(ctx, record.Record{})
			dagtest.ExpectError(t, err, "deadline exceeded")
			p.expect(t, `{}`, `{'y':[1],'index':0}`)
			if now := time.Now().Format("05.000"); now != "01.250" {
				t.Errorf("the first result came at %s", now)
			}
			p.after(t, 999*time.Millisecond, 1)
			p.after(t, time.Millisecond, 2)
		})
	}
	refused(t, `{t: TIME_LOOP_TRIGGER}`, `"frequencyMs" is missing`)
}

func TestAFailingLoopPausesAndTellsItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := open(t, `{t: SIMPLE_LOOP_TRIGGER}`, classify)
		_, err := p.try(t.Context(), data(t, `{'y':[1]}`))
		dagtest.ExpectError(t, err, "NDARRAY")
		if dag.CodeOf(err) != dag.Internal {
			t.Errorf("the code is %s", dag.CodeOf(err))
		}
		p.after(t, 3*time.Second, 4)
	})
}

func TestALoopsLimitIsNotItsCallersFault(t *testing.T) {
	p := open(t, `{t: SIMPLE_LOOP_TRIGGER, data: {y: {"@NDArrayType": UINT8, "@NDArrayShape": [66000, 1], `+
		`"@NDArrayDataBase64": `+strings.Repeat("A", 88000)+`}}}`, classify)
	_, err := p.try(t.Context(), record.Record{})
	dagtest.ExpectError(t, err, "limit")
	if dag.CodeOf(err) != dag.Internal {
		t.Errorf("the code is %s", dag.CodeOf(err))
	}
}

func TestAReloadOfTheLoopedStepsAloneReachesTheLoop(t *testing.T) {
	const trigger = `{t: SIMPLE_LOOP_TRIGGER, frequencyMs: 100, data: {y: [1, 2]}}`
	synctest.Test(t, func(t *testing.T) {
		p := open(t, trigger, classify)
		for _, key := range []string{"a", "a", "b"} {
			next, err := p.load(t, trigger, `{t: CLASSIFIER_OUTPUT, returnProb: false, returnLabel: false, indexName: `+key+`}`)
			must(t, err)
			must(t, p.set.Close())
			p = next
			time.Sleep(time.Second)
			p.expect(t, `{}`, `{'y':[1,2],'`+key+`':1}`)
		}
	})
}

func TestALoopPlaysAVideoByItself(t *testing.T) {
	p := open(t, `{t: SIMPLE_LOOP_TRIGGER, frequencyMs: 5}`, videoStep(clip(t), `loop: false`), `{t: SHOW_IMAGE}`)
	var err error
	for ; err == nil; time.Sleep(5 * time.Millisecond) {
		_, err = p.try(t.Context(), record.Record{})
	}
	dagtest.ExpectError(t, err, "no more frames")
	if d := (pipeline{Plan: p.set.Plans()[1]}).label(1).Display(); d.Serial != 5 || d.Images[0].Raw()[0] != 4 {
		t.Errorf("the display is %+v", d)
	}
}
