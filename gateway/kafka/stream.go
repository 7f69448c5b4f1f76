package kafka

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// stream reads one topic.
type stream struct {
	desk   *message.Desk
	client *kgo.Client
	line   *message.Line[result]
	warn   func(words string, args ...any)

	// reading ends when the drain begins, and working when its time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	drained                  chan struct{}
	// writing is held from the choice of what to write until its offsets are marked.
	writing chan struct{}

	mu     sync.Mutex
	claims map[int32]claim
}

// claim is the hold on a partition, until a rebalance takes it away. Once it has ended, none of its records is
// written or marked, so the committed offset never passes one that has no answer.
type claim struct {
	context.Context
	end context.CancelFunc
}

// result is what came of a record.
type result struct {
	claim   claim
	record  *kgo.Record
	answer  message.Message
	settled bool
	took    time.Duration
}

func startStream(desk *message.Desk, options Options, window int) (_ *stream, err error) {
	s := &stream{
		desk: desk, warn: message.NewWarner("topic", desk.Topic), claims: map[int32]claim{},
		drained: make(chan struct{}), writing: make(chan struct{}, 1),
	}
	s.line = message.NewLine(window, window, s.deliver)
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.reading, s.stopReading = context.WithCancel(s.working)
	opts, _ := options.client() // which were checked
	s.client, err = kgo.NewClient(append(opts, kgo.ConsumeTopics(desk.Topic), kgo.WithHooks(s),
		kgo.OnPartitionsRevoked(s.revoke), kgo.OnPartitionsLost(s.lose))...)
	if err != nil {
		s.stopWorking()
		return nil, err
	}
	go s.read()
	return s, nil
}

// OnBrokerConnect implements kgo.HookBrokerConnect. The client tries again by itself, and says nothing.
func (s *stream) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && s.reading.Err() == nil {
		s.warn("one of Kafka's brokers does not answer", "broker", broker.Host, "cause", err)
	}
}

// read takes only as many records as there is room for, so it never holds up a rebalance, however slow they are.
func (s *stream) read() {
	defer close(s.drained)
	defer s.line.Wait()
	for room := s.line.AwaitRoom(s.reading); room > 0; room = s.line.AwaitRoom(s.reading) {
		fetches := s.client.PollRecords(s.reading, room)
		fetches.EachRecord(s.start)
		s.client.AllowRebalance()
		if err := fetches.Err(); err != nil && s.reading.Err() == nil {
			s.warn("reading from Kafka failed, and is tried again", "cause", err)
		}
	}
}

func (s *stream) start(record *kgo.Record) {
	r := result{claim: s.claim(record), record: record, settled: true}
	s.line.Add(size(record), func() result {
		if record.Value != nil {
			began := time.Now()
			r.answer, r.settled = s.desk.Persist(r.claim, s.reading, request(record), gateway.Low)
			r.took = time.Since(began)
		}
		return r
	})
}

func (s *stream) claim(record *kgo.Record) claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, held := s.claims[record.Partition]
	if !held {
		c.Context, c.end = context.WithCancel(s.working)
		s.claims[record.Partition] = c
		// With no offset, the next holder could begin at the latest record, past this one.
		s.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{
			record.Topic: {record.Partition: {Epoch: record.LeaderEpoch, Offset: record.Offset}},
		})
	}
	return c
}

// lose leaves the unanswered records of some partitions to their next holder.
func (s *stream) lose(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range partitions[s.desk.Topic] {
		if c, held := s.claims[partition]; held {
			c.end()
			delete(s.claims, partition)
		}
	}
}

// revoke is lose with the time to commit what has been written, so that nothing is answered twice.
func (s *stream) revoke(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
	if len(partitions) == 0 {
		return
	}
	s.lose(ctx, client, partitions)
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	select {
	case s.writing <- struct{}{}:
		<-s.writing
	case <-time.After(brokerWait / 2):
	}
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		slog.Warn("offsets were not committed, so some records will be answered again", "topic", s.desk.Topic, "cause", err)
	}
}

func (s *stream) shutdown(ctx context.Context) {
	s.stopReading()
	select {
	case <-s.drained:
	case <-ctx.Done():
		slog.Warn("records were left to the next reader by --drain-timeout", "topic", s.desk.Topic)
	}
	s.stopWorking()
	<-s.drained
	leaving, cancel := context.WithTimeout(context.Background(), brokerWait)
	defer cancel()
	_ = s.client.LeaveGroupContext(leaving) // it revokes, and so commits. If it fails, the group times this member out.
	s.client.Close()
}
