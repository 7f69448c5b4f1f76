package e2e_test

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

// TestKafka has every test that needs the broker, so that it starts once. They mostly wait, so they all run at once.
func TestKafka(t *testing.T) {
	broker := testenv.Kafka(t)
	var running sync.WaitGroup
	for name, test := range map[string]func(*cluster){
		"payloads": kafkaPayloads, "order": kafkaOrder, "poison": kafkaPoison, "refused": kafkaRefusedAnswers,
		"faults": kafkaPassingFaults, "missing": kafkaMissingTopics, "drain": kafkaDrain, "rebalance": kafkaRebalance,
		"latest": kafkaLatest, "aborted": kafkaAborted, "kill": kafkaKill, "login": kafkaLogin, "same": sameAnswersThroughEveryDoor,
		"konduit": kafkaKonduit, "doctor": kafkaDoctor, "jobs": kafkaTwoJobs, "compacted": kafkaCompactedDeadLetters,
		"tracebacks": kafkaLettersHaveNoTraceback,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(newCluster(t, broker)) }) })
	}
	running.Wait()
	t.Run("trace", func(t *testing.T) { kafkaTrace(newCluster(t, broker)) }) // which sets variables
	t.Run("restart", func(t *testing.T) { kafkaRestart(newCluster(t, broker)) })
}

func kafkaPayloads(c *cluster) {
	c.create(1, "", "-out", "-dead", "-photos", "-seen")
	options := c.options()
	options.Routes = append(options.Routes,
		kafka.Route{Topic: c.topic + "-photos", Ensemble: "blob", Out: c.topic + "-seen", Dead: c.topic + "-dead"})
	c.open(new(streamtest.Model), options)
	header := func(name, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: name, Value: []byte(value)} }
	c.produce(
		&kgo.Record{Key: []byte("k"), Value: []byte("é a"), Headers: []kgo.RecordHeader{
			header("id", "\xff7"), header("tutti-error", "old"), header("id", "8"),
		}},
		kgo.StringRecord(`{"text": ["a", "b"]}`),
		&kgo.Record{Value: []byte("{caf\xe9"), Headers: []kgo.RecordHeader{header("Content-Type", "text/plain; charset=latin1")}},
		&kgo.Record{Key: []byte("gone"), Headers: []kgo.RecordHeader{header("id", "9")}},
		kgo.StringRecord("big 0"), kgo.StringRecord("long"),
		&kgo.Record{Topic: "-photos", Value: []byte("a\xffb")},
	)
	out := c.expect("-out", "É A", `{"loud":["A","B"]}`, "{CAFÉ", "", "", "LONG")
	const text = "content-type=text/plain; charset=utf-8;"
	for i, want := range []string{
		"id=\xff7;id=8;tutti-ensemble=shout;" + text, "tutti-ensemble=shout;content-type=application/json;", "tutti-ensemble=shout;" + text,
		"id=9;", "tutti-ensemble=shout;" + text, `tutti-ensemble=shout;tutti-note="up: truncated";` + text,
	} {
		if got := recordHeaders(out[i]); got != want {
			c.Errorf("answer %d has the headers %q, want %q", i, got, want)
		}
	}
	if string(out[0].Key) != "k" || out[1].Key != nil || string(out[3].Key) != "gone" || out[3].Value != nil || out[4].Value == nil {
		c.Errorf("the keys are %q, %q and %q, the tombstone is %#v and the empty text %#v",
			out[0].Key, out[1].Key, out[3].Key, out[3].Value, out[4].Value)
	}
	c.expect("-seen", `{"b64":"Yf9i"}`)
}

func kafkaOrder(c *cluster) {
	const count, partitions = 1500, 3
	options := c.create(partitions).options()
	options.Acks = "1"
	c.open(new(streamtest.Model), options)
	var records []*kgo.Record
	for i := range count { // later records end sooner, and half have the key of their partition
		record := &kgo.Record{Value: fmt.Append(nil, "sleep ", 40-i%41), Partition: int32(i % partitions)}
		record.Headers = []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, i)}}
		if i%2 == 0 {
			record.Key = fmt.Append(nil, "key", i%partitions)
		}
		records = append(records, record)
	}
	c.produce(records...)
	last := map[[2]int]int{}
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for _, record := range c.read("-out", count) {
		n, _ := strconv.Atoi(string(record.Headers[0].Value))
		from := n % partitions
		to := int(record.Partition)
		if before, seen := last[[2]int{from, to}]; seen && before >= n || string(record.Value) != fmt.Sprint("SLEEP ", 40-n%41) {
			c.Fatalf("record %d comes after %d, with the answer %q", n, before, record.Value)
		}
		last[[2]int{from, to}] = n
		if record.Key == nil && to != from || record.Key != nil && to != byKey.Partition(record, partitions) {
			c.Fatalf("record %d with the key %q went to partition %d", n, record.Key, to)
		}
	}
	eventually(c.T, "all is committed", func() bool { return c.committed() == count })
}

func kafkaPoison(c *cluster) {
	c.create(1, " max.message.bytes=5000000", "-out", "-dead").open(new(streamtest.Model), c.options())
	poison := []struct{ value, reason string }{
		{`{"text": `, "invalid;tutti-error=the JSON is not valid"},
		{`{"txet": "a"}`, `invalid;tutti-error=unknown field "txet"`},
		{"\xff", "invalid;tutti-error=the text is not valid UTF-8"},
		{"", "invalid;tutti-error=the body is empty"},
		{"bad", `invalid;tutti-error=step "up": it cannot take "bad"`},
		{"fail", `internal;tutti-error=step "up": it broke on fail`},
		{"panic", `internal;tutti-error=step "up": it panicked`},
		{`{"text": "slow", "_parameters": {"timeout_ms": 1}}`, "timeout;"},
		{`{"text": "a", "_outputs": ["up.text"]}`, "forbidden;"},
		{strings.Repeat("x", 4<<20), "too_large;tutti-error=the body is larger than the limit"},
	}
	var good []string
	for i, p := range poison {
		c.produce(&kgo.Record{Key: []byte("k"), Value: []byte(p.value)}, kgo.StringRecord(fmt.Sprint("flaky ", i)))
		good = append(good, fmt.Sprint("FLAKY ", i))
	}
	c.expect("-out", good...)
	for i, letter := range c.read("-dead", len(poison)) {
		want := poison[i].value
		if len(want) > 1<<20 { // which the topic of dead letters does not take
			expectParts(c.T, recordHeaders(letter), fmt.Sprint("tutti-omitted-bytes=", len(want)))
			want = ""
		}
		expectParts(c.T, recordHeaders(letter), "tutti-error-type="+poison[i].reason,
			fmt.Sprintf("tutti-topic=%s;tutti-partition=0;tutti-offset=%d;", c.topic, 2*i))
		if string(letter.Value) != want || string(letter.Key) != "k" || letter.Value == nil {
			c.Errorf("dead letter %d has the key %q and the value %.60q", i, letter.Key, letter.Value)
		}
	}
	eventually(c.T, "all is committed", func() bool { return c.committed() == int64(2*len(poison)) })
}

func kafkaRefusedAnswers(c *cluster) {
	c.create(1, "", "-out max.message.bytes=2000", "-dead", "-b",
		"-b-out max.message.bytes=3000000", "-c", "-c-out cleanup.policy=compact", "-c-dead")
	options := c.options()
	options.Routes = append(options.Routes, kafka.Route{Topic: c.topic + "-b"}, kafka.Route{Topic: c.topic + "-c"})
	c.produce(textRecords("sleep 50", "big 1500", "big 3000", "big 1400", "b")...)
	c.produce(&kgo.Record{Topic: "-b", Value: []byte("big 2000000")},
		&kgo.Record{Topic: "-c", Value: []byte("no key")}, &kgo.Record{Topic: "-c", Key: []byte("k"), Value: []byte("keyed")})
	c.open(new(streamtest.Model), options)
	c.expect("-out", "SLEEP 50", strings.Repeat("X", 1500), strings.Repeat("X", 1400), "B")
	expectParts(c.T, recordHeaders(c.expect("-dead", "big 3000")[0]), "too_large", "more than the topic")
	c.expect("-b-out", strings.Repeat("X", 2000000))
	c.expect("-c-out", "KEYED")
	expectParts(c.T, recordHeaders(c.expect("-c-dead", "no key")[0]), "refuses the answer")
}

func kafkaCompactedDeadLetters(c *cluster) {
	c.create(1, " max.message.bytes=5000000", "-out cleanup.policy=compact", "-dead cleanup.policy=compact")
	c.produce(
		kgo.StringRecord("bad"),
		kgo.StringRecord("an answer with no key"),
		kgo.KeyStringRecord("k", "bad"),
		kgo.KeyStringRecord(strings.Repeat("k", 2<<20), "bad"), // its dead letter fits only without its key and value
		new(kgo.Record),                                        // a tombstone with no key
		kgo.KeyStringRecord("k", "last"),
	)
	c.open(new(streamtest.Model), c.options())
	c.expect("-out", "LAST")
	letters := map[string]string{}
	for _, letter := range c.read("-dead", 5) {
		letters[strings.Replace(string(letter.Key), c.topic, "TOPIC", 1)] = string(letter.Value)
	}
	want := map[string]string{"TOPIC/0/0": "bad", "TOPIC/0/1": "an answer with no key", "k": "bad", "TOPIC/0/3": "", "TOPIC/0/4": ""}
	if !maps.Equal(letters, want) {
		c.Errorf("the dead letters are %.60q, want %q", letters, want)
	}
	eventually(c.T, "all is committed", func() bool { return c.committed() == 6 })
}

func kafkaTwoJobs(c *cluster) {
	const count, partitions = 40, 4
	config := testenv.File(c, "c.yaml", guardedConfig)
	c.create(partitions, "", "-a", "-b", "-dead")
	for _, job := range []string{"-a", "-b"} {
		serve(c.T, config, "--kafka-broker", c.broker.Addr, "--kafka-topic", c.topic+",out="+c.topic+job, "--kafka-group", c.topic+job)
	}
	c.produce(numbered("a", 0, count, partitions)...)
	c.readKeys("-a", count)
	c.readKeys("-b", count)
}

func kafkaPassingFaults(c *cluster) {
	c.create(1, "", "-out", "-dead", "-b", "-b-out")
	model := new(streamtest.Model)
	options := c.options()
	options.Routes = append(options.Routes, kafka.Route{Topic: c.topic + "-b", Ensemble: "echo"})
	c.open(model, options)
	c.produce(textRecords("a", "away", "busy", "b")...)
	streamtest.Await(c, &model.Held, 10)
	c.produce(&kgo.Record{Topic: "-b", Value: []byte("goes on")})
	c.expect("-b-out", "goes on")
	eventually(c.T, "the two answered records are committed", func() bool { return c.committed() >= 2 })
	if committed, written := c.committed(), c.written("-out", 1); committed != 2 || written != 1 {
		c.Errorf("%d are committed and %d written while the second record waits", committed, written)
	}
	model.Release()
	c.expect("-out", "A", "AWAY", "BUSY", "B")
	if c.written("-dead", 1) != 0 {
		c.Error("a good record is among the dead letters")
	}
}

func kafkaMissingTopics(c *cluster) {
	model := new(streamtest.Model)
	c.open(model, c.options())
	c.create(1, "").produce(textRecords("slow", "bad", "b")...)
	streamtest.Await(c, &model.Held, 1)
	model.Release()
	// This lasts past the client's own retries.
	for until := time.Now().Add(6 * time.Second); time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
		if c.committed() != 0 {
			c.Fatal("a record was committed with no topic for its answer")
		}
	}
	c.create(1, "-out", "-dead").expect("-out", "SLOW", "B")
	c.expect("-dead", "bad")
}

func kafkaDrain(c *cluster) {
	model := new(streamtest.Model)
	stop := c.create(1).open(model, c.options())
	c.produce(textRecords("slow 1", "a")...)
	streamtest.Await(c, &model.Held, 1)
	time.AfterFunc(100*time.Millisecond, model.Release)
	stop(time.Minute)
	if c.committed() != 2 || c.written("-out", 1) != 2 {
		c.Fatalf("a drain committed %d, and wrote %d", c.committed(), c.written("-out", 1))
	}
	// One that runs out of time, or that finds a record waiting for a server, leaves all from that record on.
	for i, round := range []struct {
		text    string
		timeout time.Duration
	}{{"slow 2", 0}, {"away", time.Hour}} {
		done := int64(2 + 2*i)
		model = new(streamtest.Model)
		c.produce(textRecords(round.text, "b")...)
		stop = c.open(model, c.options())
		streamtest.Await(c, &model.Held, 1)
		stop(round.timeout)
		if c.committed() != done || c.written("-out", 1) != done {
			c.Fatalf("with %q under way, a drain committed %d and wrote %d", round.text, c.committed(), c.written("-out", 1))
		}
		model.Release()
		stop = c.open(model, c.options())
		c.read("-out", int(done)+2)
		stop(time.Minute)
	}
	c.expect("-out", "SLOW 1", "A", "SLOW 2", "B", "AWAY", "B")
}

func kafkaRebalance(c *cluster) {
	const count = 40
	stuck := new(streamtest.Model)
	quick := new(streamtest.Model)
	quick.Release()
	c.create(4).produce(numbered("a", 0, count, 4)...)
	stopStuck := c.open(stuck, c.options())
	c.readKeys("-out", count)
	c.produce(numbered("slow", count, 2*count, 4)...)
	streamtest.Await(c, &stuck.Held, count)
	stopQuick := c.open(quick, c.options())
	c.read("-out", count+count/2) // while the first gateway's batch has not ended
	streamtest.Await(c, &stuck.Left, count/2)
	stuck.Release()
	c.readKeys("-out", 2*count)
	stopStuck(time.Minute)
	stopQuick(time.Minute)
	if c.written("-out", 4) != 2*count || c.committed() != 2*count {
		c.Errorf("%d answers were written and %d committed, want %d", c.written("-out", 4), c.committed(), 2*count)
	}
}

func kafkaLatest(c *cluster) {
	model := new(streamtest.Model)
	options := c.create(1).options()
	options.OffsetReset = "latest"
	c.produce(kgo.StringRecord("old"))
	stop := c.open(model, options)
	eventually(c.T, "a new record is read", func() bool {
		c.produce(kgo.StringRecord("slow"))
		return model.Held.Load() > 0
	})
	stop(0)
	model.Release()
	c.open(model, options)
	if first := c.read("-out", 1)[0]; string(first.Value) != "SLOW" {
		c.Errorf("the first answer is %q", first.Value)
	}
}

func kafkaAborted(c *cluster) {
	c.create(1).open(new(streamtest.Model), c.options())
	writer := c.connect(kgo.TransactionalID(c.topic), kgo.DefaultProduceTopic(c.topic))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		begun := writer.BeginTransaction()
		produced := writer.ProduceSync(c.Context(), kgo.StringRecord(fmt.Sprint("kept: ", end))).FirstErr()
		if err := errors.Join(begun, produced, writer.EndTransaction(c.Context(), end)); err != nil {
			c.Fatal(err)
		}
	}
	c.expect("-out", "KEPT: TRUE")
}

func kafkaRestart(c *cluster) {
	const count = 60
	model := new(streamtest.Model)
	stop := c.create(2).open(model, c.options())
	c.produce(numbered("slow", 0, count, 2)...)
	streamtest.Await(c, &model.Held, count)
	var stopLate func(time.Duration)
	watcher := serve(c.T, testenv.File(c, "c.yaml", guardedConfig),
		"--kafka-broker", c.broker.Addr, "--kafka-topic", c.topic+"-idle", "--kafka-group", "idle")
	watcher.expectOutage(c.T, "kafka", c.broker.Kill, func() {
		model.Release() // so that the answers have nowhere to go
		late := c.options()
		late.Group = "late"
		late.Routes[0].Out = c.topic + "-dead"
		late.Routes[0].Ensemble = "echo"
		stopLate = c.open(model, late) // it starts with no broker
		c.broker.Restart(c)
	})
	c.produce(numbered("a", count, 2*count, 2)...)
	for _, record := range c.readKeys("-out", 2*count) {
		if !strings.HasSuffix(string(record.Value), " "+string(record.Key)) {
			c.Errorf("the key %s has the answer %q", record.Key, record.Value)
		}
	}
	c.readKeys("-dead", 2*count)
	eventually(c.T, "all is committed", func() bool { return c.committed() == 2*count })
	stopLate(time.Minute)
	c.broker.Kill()
	stop(0) // which must return
}
