package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

// cluster is one test's use of the shared broker. Its topic of requests and its group have the test's name.
type cluster struct {
	*testing.T
	broker *testenv.KafkaServer
	client *kgo.Client
	topic  string
}

func newCluster(t *testing.T, broker *testenv.KafkaServer) *cluster {
	t.Helper()
	c := &cluster{T: t, broker: broker, topic: strings.ReplaceAll(t.Name(), "/", ".")}
	c.client = c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	return c
}

func (c *cluster) connect(options ...kgo.Opt) *kgo.Client {
	c.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.broker.Addr),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(client.Close)
	return client
}

// create makes topics, each named by its suffix and followed by any settings, as in "-out cleanup.policy=compact".
// With none it makes the usual three.
func (c *cluster) create(partitions int32, topics ...string) *cluster {
	c.Helper()
	if topics == nil {
		topics = []string{"", "-out", "-dead"}
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, words := range topics {
		suffix, setting, _ := strings.Cut(words, " ")
		topic := kmsg.CreateTopicsRequestTopic{Topic: c.topic + suffix, NumPartitions: partitions, ReplicationFactor: 1}
		if name, value, ok := strings.Cut(setting, "="); ok {
			topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: &value}}
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(c.Context(), c.client)
	for i := 0; err == nil && i < len(response.Topics); i++ {
		err = kerr.ErrorForCode(response.Topics[i].ErrorCode)
	}
	if err != nil {
		c.Fatal(err)
	}
	// The controller answers before the broker knows of them.
	metadata := kmsg.NewPtrMetadataRequest()
	for _, topic := range request.Topics {
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: &topic.Topic})
	}
	eventually(c.T, "the broker lists the topics", func() bool {
		known, err := metadata.RequestWith(c.Context(), c.client)
		return err == nil && !slices.ContainsFunc(known.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode != 0 })
	})
	return c
}

func (c *cluster) produce(records ...*kgo.Record) {
	c.Helper()
	for _, record := range records {
		record.Topic = c.topic + record.Topic
	}
	if err := c.client.ProduceSync(c.Context(), records...).FirstErr(); err != nil {
		c.Fatal(err)
	}
}

func textRecords(texts ...string) (records []*kgo.Record) {
	for _, text := range texts {
		records = append(records, kgo.StringRecord(text))
	}
	return records
}

// numbered returns records of the form "WORD N", whose N is their key too, dealt out among partitions.
func numbered(word string, from, to, partitions int) (records []*kgo.Record) {
	for i := from; i < to; i++ {
		records = append(records,
			&kgo.Record{Key: fmt.Append(nil, i), Value: fmt.Append(nil, word, " ", i), Partition: int32(i % partitions)})
	}
	return records
}

// readUntil reads a topic from its start until it has enough.
func (c *cluster) readUntil(suffix string, enough func([]*kgo.Record) bool) (records []*kgo.Record) {
	c.Helper()
	reader := c.connect(kgo.ConsumeTopics(c.topic+suffix), kgo.FetchMaxWait(200*time.Millisecond))
	defer reader.Close()
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Minute)
	defer cancel()
	for !enough(records) {
		records = append(records, reader.PollFetches(ctx).Records()...)
		if ctx.Err() != nil {
			c.Fatalf("the topic %s has only %d records", c.topic+suffix, len(records))
		}
	}
	return records
}

func (c *cluster) read(suffix string, count int) []*kgo.Record {
	c.Helper()
	return c.readUntil(suffix, func(records []*kgo.Record) bool { return len(records) >= count })
}

// readKeys waits until a topic has each of the numbers below count as a key.
func (c *cluster) readKeys(suffix string, count int) []*kgo.Record {
	c.Helper()
	return c.readUntil(suffix, func(records []*kgo.Record) bool {
		keys := map[string]bool{}
		for _, record := range records {
			keys[string(record.Key)] = true
		}
		for i := range count {
			if !keys[fmt.Sprint(i)] {
				return false
			}
		}
		return true
	})
}

// expect compares the values of a topic that has one partition.
func (c *cluster) expect(suffix string, want ...string) []*kgo.Record {
	c.Helper()
	records := c.read(suffix, len(want))
	var got []string
	for _, record := range records {
		got = append(got, string(record.Value))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		c.Fatalf("%s has %.60q, want %.60q", suffix, got, want)
	}
	return records
}

// written counts the records in a topic's first partitions.
func (c *cluster) written(suffix string, partitions int32) (total int64) {
	c.Helper()
	request := kmsg.NewPtrListOffsetsRequest()
	topic := kmsg.ListOffsetsRequestTopic{Topic: c.topic + suffix}
	for i := range partitions {
		topic.Partitions = append(topic.Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: i, Timestamp: -1, CurrentLeaderEpoch: -1})
	}
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(c.Context(), c.client)
	if err != nil {
		c.Fatal(err)
	}
	for _, partition := range response.Topics[0].Partitions {
		total += partition.Offset
	}
	return total
}

// committed sums the group's offsets.
func (c *cluster) committed() (total int64) {
	c.Helper()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = c.topic
	response, err := request.RequestWith(c.Context(), c.client)
	if err != nil {
		c.Fatal(err)
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			total += partition.Offset
		}
	}
	return total
}

func (c *cluster) options() kafka.Options {
	return kafka.Options{Brokers: []string{c.broker.Addr}, Group: c.topic, Routes: []kafka.Route{{Topic: c.topic}}}
}

// open runs a door in this process, on a model that can be made to misbehave. stop drains it, for some time at most.
func (c *cluster) open(model *streamtest.Model, options kafka.Options) (stop func(time.Duration)) {
	c.Helper()
	config, err := configs.Load(c.Context(), testenv.File(c, "c.yaml", streamtest.Config), configs.Options{Kinds: model.Kinds()})
	if err != nil {
		c.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.BodyBytes = 3 << 20
	limits.TextBytes = 3 << 20
	service := gateway.New(limits)
	c.Cleanup(service.Close)
	started := service.Start(c.Context(), config)
	door, err := kafka.Connect(c.Context(), service, options)
	if err := errors.Join(started, err); err != nil {
		c.Fatal(err)
	}
	var once sync.Once
	stop = func(timeout time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		once.Do(func() { door.Shutdown(ctx) })
	}
	c.Cleanup(func() { stop(0) })
	return stop
}

func recordHeaders(record *kgo.Record) (text string) {
	for _, header := range record.Headers {
		text += header.Key + "=" + string(header.Value) + ";"
	}
	return text
}
