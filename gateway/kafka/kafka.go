// Package kafka is the door that reads requests from Kafka's topics, and writes their answers to other topics.
//
// Start at Connect, which starts a consumer for each route. A consumer (consumer.go) runs many records at once, writes
// their answers in order (write.go), and commits a record's offset only once the broker has its answer.
package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// door is the door's name in metrics.
const door = "kafka"

const (
	// startTimeout is how long Connect waits for a broker.
	startTimeout = 15 * time.Second
	// brokerTimeout is how long a rebalance, an exit or a probe waits for a broker.
	brokerTimeout = 5 * time.Second
)

// Client answers each record at least once. Each route has its own member of the group, so that a route that waits
// holds up no other.
type Client struct {
	consumers []*consumer
	watching  sync.WaitGroup
}

// Connect begins to answer from a service that has a config. It fails if the cluster refuses it, but a cluster that
// cannot be reached is waited for. The client must be shut down.
func Connect(ctx context.Context, service *gateway.Service, options Options) (*Client, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	var handlers []*message.Handler
	for _, route := range options.routes() {
		handler := message.NewHandler(service, door, route, options.codec())
		if err := handler.Check(); err != nil {
			return nil, err
		}
		handlers = append(handlers, handler)
	}

	status := message.NewBrokerStatus(door)
	if err := createTopics(ctx, options, status); err != nil {
		return nil, err
	}

	c := new(Client)
	window := message.Window(service.Limits(), len(handlers))
	for _, handler := range handlers {
		started, err := startConsumer(handler, options, window)
		if err != nil {
			c.Shutdown(ctx)
			return nil, err
		}
		c.consumers = append(c.consumers, started)
	}
	first := c.consumers[0]
	c.watching.Go(func() { watchCluster(first.reading, first.client, options.Group, status) })
	return c, nil
}

// Shutdown reads no more, answers what it has read until ctx ends, commits and leaves the group.
func (c *Client) Shutdown(ctx context.Context) {
	var stopping sync.WaitGroup
	for _, consumer := range c.consumers {
		stopping.Go(func() { consumer.shutdown(ctx) })
	}
	stopping.Wait()
	c.watching.Wait()
}
