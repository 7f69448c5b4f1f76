package kafka

import (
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

// deliver rests after a write, for a small share of the time that records take. So those of a backlog are written
// in few large batches, which cost a broker much less, and a lone record is not delayed.
func (s *stream) deliver(results []result) {
	s.write(results)
	time.Sleep(min(results[0].took/32, 50*time.Millisecond))
}

// write writes results in order, and marks each one's offset for the next commit once the broker has it.
func (s *stream) write(results []result) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	var (
		chosen  []result
		replies []*kgo.Record
		bytes   int
	)
	flush := func() {
		s.flush(chosen, replies)
		chosen = nil
		replies = nil
		bytes = 0
	}
	for _, r := range results {
		if !r.settled {
			flush()
			r.claim.end()
		}
		if r.claim.Err() != nil {
			continue
		}
		reply := s.reply(r)
		if bytes+size(reply) > flushBytes {
			flush()
		}
		chosen = append(chosen, r)
		replies = append(replies, reply)
		bytes = bytes + size(reply)
	}
	flush()
}

func (s *stream) flush(results []result, replies []*kgo.Record) {
	var abandoned []claim
	// A broker refuses a partition's whole batch for one record, so those that failed are tried singly.
	for i, err := range s.produce(replies...) {
		r := results[i]
		if slices.ContainsFunc(abandoned, func(c claim) bool { return c.Context == r.claim.Context }) {
			continue
		}
		if err != nil && !s.insist(&r) {
			abandoned = append(abandoned, r.claim)
			continue
		}
		s.client.MarkCommitRecords(r.record)
		if r.record.Value == nil && r.answer.Err == nil {
			s.desk.Count(message.Passed)
		} else {
			s.desk.Count(r.answer.Outcome())
		}
	}
}

// produce writes records, in one batch for each partition, and returns the error of each. It waits for a broker that is away.
func (s *stream) produce(records ...*kgo.Record) []error {
	errs := make([]error, len(records))
	if len(records) == 0 {
		return errs
	}
	if s.working.Err() == nil {
		for i, record := range records {
			s.client.Produce(s.working, record, func(_ *kgo.Record, err error) { errs[i] = err })
		}
		if s.client.Flush(s.working) == nil {
			return errs
		}
	}
	return slices.Repeat([]error{s.working.Err()}, len(records))
}

// insist writes one result, or else a dead letter that says why it cannot be, for as long as its claim lasts.
func (s *stream) insist(r *result) (written bool) {
	reply := s.reply(*r)
	needsKey := false
	for tries := 0; r.claim.Err() == nil; tries++ {
		again := *reply // the client keeps what it is given
		if needsKey && again.Key == nil {
			again.Key = place(r.record) // no other record has it, so compaction keeps the dead letter
		}
		err := s.produce(&again)[0]
		tooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
		switch {
		case err == nil:
			return true
		case tooLarge && r.answer.Err == nil:
			r.answer = s.desk.Refuse(r.answer, dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than the topic %q takes", size(reply), reply.Topic))
			reply = s.reply(*r)
		case errors.Is(err, kerr.InvalidRecord) && r.answer.Err == nil: // such as one with no key, in a compacted topic
			r.answer = s.desk.Refuse(r.answer, dag.Errorf(dag.Invalid, "the topic %q refuses the answer: %w", reply.Topic, err))
			reply = s.reply(*r)
		case errors.Is(err, kerr.InvalidRecord) && again.Key == nil: // a dead letter for a compacted topic
			needsKey = true
		case tooLarge && shrink(reply):
		case r.claim.Err() == nil:
			s.warn("writing to Kafka failed, and is tried again", "to", reply.Topic, "cause", err)
			if !message.Pause(s.reading, tries) {
				r.claim.end()
			}
		}
	}
	return false
}

// shrink leaves out a dead letter's value, or next its key and the sender's headers. It reports false when only the
// reason and the record's place are left.
func shrink(letter *kgo.Record) bool {
	if len(letter.Value) > 0 {
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "tutti-omitted-bytes", Value: []byte(strconv.Itoa(len(letter.Value)))})
		letter.Value = []byte{}
		return true
	}
	before := size(letter)
	letter.Key = nil
	letter.Headers = slices.DeleteFunc(slices.Clone(letter.Headers), func(h kgo.RecordHeader) bool { return !strings.HasPrefix(h.Key, "tutti-") })
	return size(letter) < before
}
