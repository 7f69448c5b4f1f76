//go:build unix

// Command records is the Kafka side of a benchmark. It starts a broker on loopback, with the topics texts and texts-out.
// Each line of its input is a JSON list of texts. The command writes those as records, reads their answers,
// and prints one JSON summary.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func main() {
	folder := flag.String("folder", "", "an empty folder for the broker's files")
	port := flag.String("port", "", "the broker's port on 127.0.0.1")
	controller := flag.String("controller-port", "", "another free port")
	flag.Parse()
	if err := run(*folder, "127.0.0.1:"+*port, "127.0.0.1:"+*controller); err != nil {
		log.Fatal(err)
	}
}

func run(folder, address, controller string) error {
	broker, err := testenv.StartKafka(folder, address, controller)
	if err != nil {
		return err
	}
	defer broker.Kill()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(address),
		kgo.DefaultProduceTopic("texts"),
		kgo.ConsumeTopics("texts-out"),
		kgo.MetadataMinAge(time.Second),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	if err := errors.Join(createTopics(client), out.Encode("ready")); err != nil {
		return err
	}
	for {
		var texts []string
		err := in.Decode(&texts)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		summary, err := measure(client, texts)
		if err := errors.Join(err, out.Encode(summary)); err != nil {
			return err
		}
	}
}

func createTopics(client *kgo.Client) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, name := range []string{"texts", "texts-out", "texts-dead"} {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1})
	}
	response, err := request.RequestWith(context.Background(), client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}

// measure returns the answers to some texts, and their rate from writing the first record to reading the last answer.
func measure(client *kgo.Client, texts []string) (map[string]any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var records []*kgo.Record
	for _, text := range texts {
		headers := []kgo.RecordHeader{{Key: "content-type", Value: []byte("text/plain")}}
		records = append(records, &kgo.Record{Value: []byte(text), Headers: headers})
	}

	start := time.Now()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, err
	}
	var answers []json.RawMessage
	for len(answers) < len(texts) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(record *kgo.Record) { answers = append(answers, record.Value) })
	}
	return map[string]any{"rate": float64(len(texts)) / time.Since(start).Seconds(), "answers": answers}, nil
}
