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

// consumer reads one topic as a member of the group, and writes the answers.
type consumer struct {
	handler *message.Handler
	client  *kgo.Client
	queue   *message.Queue[result]
	warn    message.Warner

	// reading ends when the drain begins, and working when the drain's time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	// drained is closed once reading has ended and the queue is empty.
	drained chan struct{}
	// writeLock is held from the choice of what to write until its offsets are marked. It is a channel so that
	// onRevoked can wait for it with a timeout.
	writeLock chan struct{}

	mu     sync.Mutex
	claims map[int32]claim // by partition
}

// claim is the consumer's ownership of a partition, until a rebalance takes that away. Once a claim has ended, none of
// its records is written or marked, so the committed offset never passes a record that has no answer.
type claim struct {
	context.Context
	end context.CancelFunc
}

// result is what came of a record.
type result struct {
	claim  claim
	record *kgo.Record
	answer message.Message
	// finished is false if the record was given up with no answer, and so is left to the partition's next owner.
	finished bool
	took     time.Duration
}

// startConsumer joins the group, and works on up to window records at once. The options must have been checked.
func startConsumer(handler *message.Handler, options Options, window int) (_ *consumer, err error) {
	c := &consumer{
		handler:   handler,
		warn:      message.NewWarner("topic", handler.Topic),
		drained:   make(chan struct{}),
		writeLock: make(chan struct{}, 1),
		claims:    map[int32]claim{},
	}
	c.queue = message.NewQueue(window, window, c.deliver)
	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.reading, c.stopReading = context.WithCancel(c.working)

	opts, _ := options.consumerOpts()
	opts = append(opts,
		kgo.ConsumeTopics(handler.Topic),
		kgo.WithHooks(c),
		kgo.OnPartitionsRevoked(c.onRevoked),
		kgo.OnPartitionsLost(c.onLost),
	)
	c.client, err = kgo.NewClient(opts...)
	if err != nil {
		c.stopWorking()
		return nil, err
	}
	go c.poll()
	return c, nil
}

// OnBrokerConnect implements kgo.HookBrokerConnect. It logs a failure, which the library retries in silence.
func (c *consumer) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && c.reading.Err() == nil {
		c.warn("one of Kafka's brokers does not answer", "broker", broker.Host, "cause", err)
	}
}

// poll reads records until the drain. It takes only as many as the queue has room for, so slow records never hold up
// a rebalance.
func (c *consumer) poll() {
	defer close(c.drained)
	defer c.queue.Wait()
	for {
		room := c.queue.AwaitRoom(c.reading)
		if room == 0 {
			return
		}
		fetches := c.client.PollRecords(c.reading, room)
		fetches.EachRecord(c.enqueue)
		c.client.AllowRebalance()
		if err := fetches.Err(); err != nil && c.reading.Err() == nil {
			c.warn("reading from Kafka failed, and is tried again", "cause", err)
		}
	}
}

// enqueue starts the work on a record. A tombstone needs none, but keeps its place in the order.
func (c *consumer) enqueue(record *kgo.Record) {
	r := result{claim: c.claimFor(record), record: record, finished: true}
	c.queue.Add(recordSize(record), func() result {
		if isTombstone(record) {
			return r
		}
		began := time.Now()
		r.answer, r.finished = c.handler.AnswerWithRetry(r.claim, c.reading, toMessage(record), gateway.Low)
		r.took = time.Since(began)
		return r
	})
}

// claimFor returns the claim on a record's partition. The first record that is read from a partition begins the claim.
func (c *consumer) claimFor(record *kgo.Record) claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	if existing, ok := c.claims[record.Partition]; ok {
		return existing
	}

	ctx, end := context.WithCancel(c.working)
	created := claim{Context: ctx, end: end}
	c.claims[record.Partition] = created
	// With no committed offset, the next owner could begin at the latest record, past this one.
	c.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{
		record.Topic: {record.Partition: {Epoch: record.LeaderEpoch, Offset: record.Offset}},
	})
	return created
}

// onLost ends the claims on some partitions, which leaves their unanswered records to the next owner.
func (c *consumer) onLost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, partition := range partitions[c.handler.Topic] {
		if lost, ok := c.claims[partition]; ok {
			lost.end()
			delete(c.claims, partition)
		}
	}
}

// onRevoked ends the claims on some partitions, and commits what has been written, so that nothing is answered twice.
func (c *consumer) onRevoked(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
	if len(partitions) == 0 {
		return
	}
	c.onLost(ctx, client, partitions)

	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	// Let a write that is under way mark its offsets first.
	select {
	case c.writeLock <- struct{}{}:
		<-c.writeLock
	case <-time.After(brokerTimeout / 2):
	}
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		slog.Warn("offsets were not committed, so some records will be answered again", "topic", c.handler.Topic, "cause", err)
	}
}

// shutdown drains the queue until ctx ends, and leaves the group.
func (c *consumer) shutdown(ctx context.Context) {
	c.stopReading()
	select {
	case <-c.drained:
	case <-ctx.Done():
		slog.Warn("records were left to the next reader by --drain-timeout", "topic", c.handler.Topic)
	}
	c.stopWorking()
	<-c.drained

	// Leaving calls onRevoked, which commits. If leaving fails, the group times this member out.
	leaving, cancel := context.WithTimeout(context.Background(), brokerTimeout)
	defer cancel()
	_ = c.client.LeaveGroupContext(leaving)
	c.client.Close()
}
