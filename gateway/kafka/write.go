package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// flushBytes keeps the records that are written together within a topic's default limit of 1 MiB.
const flushBytes = 512 << 10

// deliver writes results, and then sleeps for a small share of the time that records take. So the answers to a backlog
// are written in few large batches, which cost a broker much less, and a lone record is not delayed.
func (c *consumer) deliver(results []result) {
	c.write(results)
	time.Sleep(min(results[0].took/32, 50*time.Millisecond))
}

// writeBatch has the results that are to be written together, and the record to write for each.
type writeBatch struct {
	results []result
	replies []*kgo.Record
	bytes   int
}

func (b *writeBatch) add(r result, reply *kgo.Record) {
	b.results = append(b.results, r)
	b.replies = append(b.replies, reply)
	b.bytes += recordSize(reply)
}

// write writes results in order, and marks each one's offset for the next commit once the broker has its reply.
func (c *consumer) write(results []result) {
	c.writeLock <- struct{}{}
	defer func() { <-c.writeLock }()

	var batch writeBatch
	for _, r := range results {
		if !r.finished {
			// No offset may pass this record, so its claim ends, but only once the records before it are written.
			c.flush(&batch)
			r.claim.end()
		}
		if r.claim.Err() != nil {
			continue
		}
		reply := c.replyTo(r)
		if batch.bytes+recordSize(reply) > flushBytes {
			c.flush(&batch)
		}
		batch.add(r, reply)
	}
	c.flush(&batch)
}

// flush writes a batch, marks its offsets, and empties it. Once a reply cannot be written, no later offset of the same
// claim is marked.
func (c *consumer) flush(batch *writeBatch) {
	var abandoned []context.Context
	for i, err := range c.produce(batch.replies...) {
		r := batch.results[i]
		if slices.Contains(abandoned, r.claim.Context) {
			continue
		}
		// A broker refuses a partition's whole batch for one record, so the records that failed are tried singly.
		if err != nil && !c.retryWrite(&r) {
			abandoned = append(abandoned, r.claim.Context)
			continue
		}

		c.client.MarkCommitRecords(r.record)
		if isTombstone(r.record) && r.answer.Err == nil {
			c.handler.Count(message.Passed)
		} else {
			c.handler.Count(r.answer.Outcome())
		}
	}
	*batch = writeBatch{}
}

// produce writes records, in one batch for each partition, and returns the error of each record. It waits for a broker
// that is down, until the drain's time is up.
func (c *consumer) produce(records ...*kgo.Record) []error {
	errs := make([]error, len(records))
	if len(records) == 0 {
		return errs
	}
	if c.working.Err() == nil {
		for i, record := range records {
			c.client.Produce(c.working, record, func(_ *kgo.Record, err error) { errs[i] = err })
		}
		if c.client.Flush(c.working) == nil {
			return errs
		}
	}
	// The callbacks may still write to errs, so this is another slice.
	return slices.Repeat([]error{c.working.Err()}, len(records))
}

// retryWrite tries to write one result for as long as its claim lasts. If the topic will never take the answer, the
// result becomes a dead letter that says why.
func (c *consumer) retryWrite(r *result) (written bool) {
	reply := c.replyTo(*r)
	needsKey := false
	for tries := 0; r.claim.Err() == nil; tries++ {
		sent := *reply // the library keeps the record that it is given
		if needsKey && sent.Key == nil {
			sent.Key = position(r.record) // no other record has this key, so compaction keeps the dead letter
		}
		err := c.produce(&sent)[0]
		if err == nil {
			return true
		}

		if reason := deadLetterReason(reply, err); reason != nil && r.answer.Err == nil {
			r.answer = c.handler.ErrorAnswer(r.answer, reason)
			reply = c.replyTo(*r)
			continue
		}
		if errors.Is(err, kerr.InvalidRecord) && sent.Key == nil { // the dead letters' topic is compacted
			needsKey = true
			continue
		}
		if isTooLarge(err) && shrinkDeadLetter(reply) {
			continue
		}
		c.backOff(r.claim, reply.Topic, err, tries)
	}
	return false
}

// backOff logs a failed write, and waits before the next try. During the drain it ends the claim instead.
func (c *consumer) backOff(owned claim, topic string, err error, tries int) {
	if owned.Err() != nil {
		return
	}
	c.warn("writing to Kafka failed, and is tried again", "to", topic, "cause", err)
	if !message.Backoff(c.reading, tries) {
		owned.end()
	}
}

// deadLetterReason returns why a topic will never take an answer, given the error of writing it, or nil if it may yet.
func deadLetterReason(answer *kgo.Record, err error) error {
	switch {
	case isTooLarge(err):
		return dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than the topic %q takes", recordSize(answer), answer.Topic)
	case errors.Is(err, kerr.InvalidRecord): // such as a record with no key, in a compacted topic
		return dag.Errorf(dag.Invalid, "the topic %q refuses the answer: %w", answer.Topic, err)
	}
	return nil
}

func isTooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// shrinkDeadLetter leaves out a dead letter's value or, if that is gone, its key and the sender's headers. It reports
// false when only the reason and the record's position are left.
func shrinkDeadLetter(letter *kgo.Record) bool {
	if len(letter.Value) > 0 {
		omitted := kgo.RecordHeader{Key: "tutti-omitted-bytes", Value: []byte(strconv.Itoa(len(letter.Value)))}
		letter.Headers = append(letter.Headers, omitted)
		letter.Value = []byte{}
		return true
	}

	before := recordSize(letter)
	letter.Key = nil
	letter.Headers = slices.DeleteFunc(slices.Clone(letter.Headers), func(h kgo.RecordHeader) bool {
		return !strings.HasPrefix(h.Key, "tutti-")
	})
	return recordSize(letter) < before
}
