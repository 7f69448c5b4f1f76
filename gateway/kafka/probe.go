package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const watchInterval = 2 * time.Second

// prober returns a client that is in no group, and gives up soon. The options have been checked.
func (o Options) prober() (*kgo.Client, error) {
	opts, _ := o.connection()
	client, err := kgo.NewClient(append(opts, kgo.RequestRetries(len(o.Brokers)))...)
	if err != nil {
		return nil, fmt.Errorf("the Kafka brokers: %w", err)
	}
	return client, nil
}

// Try logs in, and returns the topics that do not exist. It makes none and joins no group, so it disturbs no door.
func (o Options) Try(ctx context.Context) (missing []string, _ error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	client, err := o.prober()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	missing, err = askForTopics(ctx, client, o.routes(), false)
	if err != nil {
		return nil, err
	}
	if err := askCoordinator(ctx, client, o.Group); !kerr.IsRetriable(err) { // as in a new cluster, which has yet to choose one
		return missing, err
	}
	return missing, nil
}

// prepare makes the topics where the cluster allows that. It fails only if the cluster refuses.
func prepare(ctx context.Context, options Options, broker *message.Broker) error {
	client, err := options.prober()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	missing, err := askForTopics(ctx, client, options.routes(), true)
	if err != nil && (message.Unreachable(err) || ctx.Err() != nil) {
		broker.Report(err)
		return nil
	}
	for _, topic := range missing {
		slog.Warn("a Kafka topic does not exist yet, and is waited for unless the broker creates it", "topic", topic)
	}
	return err
}

// askForTopics returns those of some routes that do not exist.
func askForTopics(ctx context.Context, client *kgo.Client, routes []Route, create bool) (missing []string, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = create
	for _, route := range routes {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &route.Topic},
			kmsg.MetadataRequestTopic{Topic: &route.Out}, kmsg.MetadataRequestTopic{Topic: &route.Dead})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil && (message.Unreachable(err) || ctx.Err() != nil) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("the Kafka broker refused the connection, so check TLS and SASL: %w", err)
	}
	for _, topic := range response.Topics {
		switch err := kerr.ErrorForCode(topic.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			missing = append(missing, *topic.Topic)
		case err != nil && !kerr.IsRetriable(err):
			return nil, fmt.Errorf("the Kafka topic %q: %w", *topic.Topic, err)
		}
	}
	return missing, nil
}

// askCoordinator calls the broker that leads a group. Unlike a ping, that takes the address which the cluster
// advertises, and a right to the group.
func askCoordinator(ctx context.Context, client *kgo.Client, group string) error {
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	request.Topics = []kmsg.OffsetFetchRequestTopic{}
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("the coordinator of the Kafka group %q: %w", group, err)
	}
	return nil
}

// watch reports on the cluster until ctx ends, since its client hides an outage behind retries.
func watch(ctx context.Context, client *kgo.Client, group string, broker *message.Broker) {
	for err := askCoordinator(ctx, client, group); ctx.Err() == nil; err = askCoordinator(ctx, client, group) {
		broker.Report(err)
		select {
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return
		}
	}
}
