package kafka

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// This file translates Options into the options of the Kafka library.

const (
	// sessionTimeout is how long the partitions of a gateway that has died stand still. Brokers allow 6 s and more.
	sessionTimeout = 10 * time.Second
	// maxRecordBytes is above what topics usually allow, so that theirs is the limit, and below a broker's for a request.
	maxRecordBytes = 64 << 20
)

// connectionOpts returns the options that any client of the cluster needs.
func (o Options) connectionOpts() ([]kgo.Opt, error) {
	opts := []kgo.Opt{
		kgo.SeedBrokers(o.Brokers...),
		kgo.ClientID("tutti"),
		kgo.DialTLSConfig(o.TLS),
		kgo.MetadataMinAge(time.Second),
	}
	if o.SASL == "" && o.User == "" {
		return opts, nil
	}

	switch strings.ToLower(o.SASL) {
	case "plain":
		opts = append(opts, kgo.SASL(plain.Auth{User: o.User, Pass: o.Password}.AsMechanism()))
	case "scram-sha-256":
		opts = append(opts, kgo.SASL(scram.Auth{User: o.User, Pass: o.Password}.AsSha256Mechanism()))
	case "scram-sha-512":
		opts = append(opts, kgo.SASL(scram.Auth{User: o.User, Pass: o.Password}.AsSha512Mechanism()))
	default:
		return nil, fmt.Errorf("the SASL mechanism of Kafka must be plain, scram-sha-256 or scram-sha-512, not %q", o.SASL)
	}
	if o.User == "" || o.Password == "" {
		return nil, errors.New("SASL needs both a Kafka user and a password")
	}
	return opts, nil
}

// consumerOpts returns the options that the consumers of all routes share, both for reading and for writing.
func (o Options) consumerOpts() ([]kgo.Opt, error) {
	opts, err := o.connectionOpts()
	if err != nil {
		return nil, err
	}

	switch strings.ToLower(o.Acks) {
	case "", "all", "-1": // the library's default
	case "1":
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	case "0":
		opts = append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	default:
		return nil, fmt.Errorf("the acks of Kafka must be all, 1 or 0, not %q", o.Acks)
	}

	switch strings.ToLower(o.OffsetReset) {
	case "", "earliest": // the library's default
	case "latest":
		opts = append(opts, kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()))
	default:
		return nil, fmt.Errorf("the offset reset of Kafka must be earliest or latest, not %q", o.OffsetReset)
	}

	return append(opts,
		kgo.ConsumerGroup(o.Group),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(time.Second),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(time.Second),
		kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.AllowAutoTopicCreation(),
		kgo.ManualFlushing(),
		kgo.ProducerBatchMaxBytes(maxRecordBytes),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(partitioner)),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // not every reader has a codec
	), nil
}

// partitioner places a record by its key, as Java's client does. Records with no key that came from one partition go
// to one partition.
func partitioner(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(r *kgo.Record, partitions int) int {
		if r.Key != nil {
			return byKey.Partition(r, partitions)
		}
		return int(r.Partition) % partitions
	}
}
