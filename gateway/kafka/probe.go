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

// newProbeClient returns a client that is in no group, and gives up soon. The options must have been checked.
func (o Options) newProbeClient() (*kgo.Client, error) {
	opts, _ := o.connectionOpts()
	client, err := kgo.NewClient(append(opts, kgo.RequestRetries(len(o.Brokers)))...)
	if err != nil {
		return nil, fmt.Errorf("the Kafka brokers: %w", err)
	}
	return client, nil
}

// Try logs in, and returns the topics that do not exist. It creates no topic and joins no group, so it disturbs no door.
func (o Options) Try(ctx context.Context) (missing []string, _ error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	client, err := o.newProbeClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()

	missing, err = missingTopics(ctx, client, o.routes(), false)
	if err != nil {
		return nil, err
	}
	err = probeCoordinator(ctx, client, o.Group)
	if kerr.IsRetriable(err) { // as in a new cluster, which has yet to choose a coordinator
		return missing, nil
	}
	return missing, err
}

// createTopics creates the routes' topics where the cluster allows that. It fails only if the cluster refuses the client.
func createTopics(ctx context.Context, options Options, status *message.BrokerStatus) error {
	client, err := options.newProbeClient()
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	missing, err := missingTopics(ctx, client, options.routes(), true)
	if err != nil && isOutage(ctx, err) {
		status.Report(err)
		return nil
	}
	for _, topic := range missing {
		slog.Warn("a Kafka topic does not exist yet, and is waited for unless the broker creates it", "topic", topic)
	}
	return err
}

// isOutage reports whether a request failed because no broker answered in time, and not because one refused it.
func isOutage(ctx context.Context, err error) bool {
	return message.Unreachable(err) || ctx.Err() != nil
}

// missingTopics returns the routes' topics that do not exist. With create, it asks the cluster to create them.
func missingTopics(ctx context.Context, client *kgo.Client, routes []Route, create bool) (missing []string, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = create
	for _, route := range routes {
		for _, topic := range []string{route.Topic, route.Out, route.Dead} {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		}
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		if isOutage(ctx, err) {
			return nil, err
		}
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

// probeCoordinator calls the broker that leads a group. Unlike a ping, the call tests the address that the cluster
// advertises, and the client's right to the group.
func probeCoordinator(ctx context.Context, client *kgo.Client, group string) error {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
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

// watchCluster reports the cluster's state until ctx ends, since the library hides an outage behind retries.
func watchCluster(ctx context.Context, client *kgo.Client, group string, status *message.BrokerStatus) {
	for {
		err := probeCoordinator(ctx, client, group)
		if ctx.Err() != nil {
			return
		}
		status.Report(err)
		select {
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return
		}
	}
}
