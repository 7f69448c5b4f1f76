// Package kafka is the door that reads requests from Kafka's topics, and writes their answers to others.
package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/konduit"
)

// Route leads the records of a topic to an ensemble.
type Route = message.Route

// Options set up the door. Brokers, Routes and Group are required.
type Options struct {
	// Brokers are some of the cluster's, as HOST:PORT.
	Brokers []string
	Routes  []Route
	// Group is the consumer group. Its members divide the records, so each job on a topic needs its own.
	Group string
	// OffsetReset says where a group with no offset begins: earliest, the default, or latest.
	OffsetReset string
	// Acks says who must have an answer before it counts as written: all (or -1), the default, 1 or 0.
	Acks string
	// TLS is nil for plain connections.
	TLS *tls.Config
	// SASL is plain, scram-sha-256 or scram-sha-512, with which User logs in, or else empty.
	SASL, User, Password string
	// Konduit makes the payloads Konduit Serving's records in Data JSON, and not what /predict takes and gives.
	// With it, ReadsProto and WritesProto make those of one way a DataMap in protobuf.
	Konduit, ReadsProto, WritesProto bool
}

const (
	// sessionTimeout is how long the partitions of a gateway that has died stand still. Brokers allow 6 s and more.
	sessionTimeout = 10 * time.Second
	// maxRecordBytes is above what topics usually allow, so that theirs is the limit, and below a broker's for a request.
	maxRecordBytes = 64 << 20
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Check refuses options that cannot work. It connects to nothing.
func (o Options) Check() error {
	if _, err := o.client(); err != nil {
		return err
	}
	if len(o.Brokers) == 0 || len(o.Routes) == 0 {
		return errors.New("the Kafka door needs both a broker and a topic")
	}
	if (o.ReadsProto || o.WritesProto) && !o.Konduit {
		return errors.New("ReadsProto and WritesProto are for Konduit's payloads: set Konduit too")
	}
	if o.Group == "" {
		return errors.New("the Kafka door needs a consumer group, which the replicas of one job share and no other job has")
	}
	next := map[string]Route{}
	for _, route := range o.routes() {
		for _, topic := range []string{route.Topic, route.Out, route.Dead} {
			if !topicName.MatchString(topic) {
				return fmt.Errorf("%q is no name of a Kafka topic, which has up to 249 letters, digits, dots, dashes and underscores", topic)
			}
		}
		if _, twice := next[route.Topic]; twice {
			return fmt.Errorf("the Kafka topic %q is named twice", route.Topic)
		}
		next[route.Topic] = route
		if leadsTo(next, route, route.Topic) {
			return fmt.Errorf("what is written for the Kafka topic %q would come back to it", route.Topic)
		}
	}
	return nil
}

// leadsTo reports whether what a route writes reaches a topic. The other routes must have no cycle.
func leadsTo(routes map[string]Route, from Route, topic string) bool {
	return slices.ContainsFunc([]string{from.Out, from.Dead}, func(written string) bool {
		next, read := routes[written]
		return written == topic || read && leadsTo(routes, next, topic)
	})
}

// routes returns them with their defaults.
func (o Options) routes() []Route {
	routes := slices.Clone(o.Routes)
	for i, route := range routes {
		routes[i].Out = cmp.Or(route.Out, route.Topic+"-out")
		routes[i].Dead = cmp.Or(route.Dead, route.Topic+"-dead")
	}
	return routes
}

func (o Options) codec() message.Codec {
	if !o.Konduit {
		return nil
	}
	return konduit.MessageCodec{ReadsProto: o.ReadsProto, WritesProto: o.WritesProto}
}

// connection returns what any client of the cluster needs.
func (o Options) connection() ([]kgo.Opt, error) {
	opts := []kgo.Opt{kgo.SeedBrokers(o.Brokers...), kgo.ClientID("tutti"), kgo.DialTLSConfig(o.TLS), kgo.MetadataMinAge(time.Second)}
	mechanism, known := map[string]sasl.Mechanism{
		"plain":         plain.Auth{User: o.User, Pass: o.Password}.AsMechanism(),
		"scram-sha-256": scram.Auth{User: o.User, Pass: o.Password}.AsSha256Mechanism(),
		"scram-sha-512": scram.Auth{User: o.User, Pass: o.Password}.AsSha512Mechanism(),
	}[strings.ToLower(o.SASL)]
	switch {
	case o.SASL == "" && o.User == "":
		return opts, nil
	case !known:
		return nil, fmt.Errorf("the SASL mechanism of Kafka must be plain, scram-sha-256 or scram-sha-512, not %q", o.SASL)
	case o.User == "" || o.Password == "":
		return nil, errors.New("SASL needs both a Kafka user and a password")
	default:
		return append(opts, kgo.SASL(mechanism)), nil
	}
}

// client returns what the clients of all routes share.
func (o Options) client() ([]kgo.Opt, error) {
	opts, err := o.connection()
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(o.Acks) {
	case "", "all", "-1":
	case "1":
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	case "0":
		opts = append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	default:
		return nil, fmt.Errorf("the acks of Kafka must be all, 1 or 0, not %q", o.Acks)
	}
	switch strings.ToLower(o.OffsetReset) {
	case "", "earliest":
	case "latest":
		opts = append(opts, kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()))
	default:
		return nil, fmt.Errorf("the offset reset of Kafka must be earliest or latest, not %q", o.OffsetReset)
	}
	return append(opts,
		kgo.ConsumerGroup(o.Group), kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(time.Second),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(500*time.Millisecond), kgo.AllowAutoTopicCreation(),
		kgo.ManualFlushing(), kgo.ProducerBatchMaxBytes(maxRecordBytes), kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(partitioner)),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // not every reader has a codec
	), nil
}

// partitioner places a record by its key, as Java's client does. Those with none stay together as they came.
func partitioner(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(r *kgo.Record, partitions int) int {
		if r.Key != nil {
			return byKey.Partition(r, partitions)
		}
		return int(r.Partition) % partitions
	}
}
