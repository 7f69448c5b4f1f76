package kafka

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const typeHeader = "content-type"

// toMessage returns the request that a record holds.
func toMessage(record *kgo.Record) message.Message {
	headers := make(message.Headers, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = message.Header{Name: header.Key, Value: string(header.Value)}
	}
	payload := message.Payload{Type: headers.Get(typeHeader), Body: record.Value}
	return message.Message{Payload: payload, Headers: headers}
}

// isTombstone reports whether a record marks its key as deleted. Such a record is no request, and is passed on.
func isTombstone(record *kgo.Record) bool { return record.Value == nil }

// replyTo returns the record to write for a result: its answer, its dead letter, or a tombstone as it came.
func (c *consumer) replyTo(r result) *kgo.Record {
	out := &kgo.Record{Topic: c.handler.Out, Partition: r.record.Partition, Key: r.record.Key}
	headers := r.answer.Headers
	switch {
	case r.answer.Err != nil:
		out.Topic = c.handler.Dead
		out.Value = r.record.Value
		headers.Set("tutti-topic", r.record.Topic)
		headers.Set("tutti-partition", strconv.Itoa(int(r.record.Partition)))
		headers.Set("tutti-offset", strconv.FormatInt(r.record.Offset, 10))
	case isTombstone(r.record):
		out.Headers = r.record.Headers
	default:
		out.Value = r.answer.Body
		if out.Value == nil {
			out.Value = []byte{} // an empty text is no tombstone
		}
		headers.Set(typeHeader, r.answer.Type)
	}
	for _, header := range headers {
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: header.Name, Value: []byte(header.Value)})
	}
	return out
}

// position returns where a record lies, as TOPIC/PARTITION/OFFSET.
func position(record *kgo.Record) []byte {
	return fmt.Appendf(nil, "%s/%d/%d", record.Topic, record.Partition, record.Offset)
}

// recordSize returns the bytes in a record's key, value and headers.
func recordSize(record *kgo.Record) int {
	total := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		total += len(header.Key) + len(header.Value)
	}
	return total
}
