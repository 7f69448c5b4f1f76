package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const (
	clientDoor = "mqtt"
	// brokerTimeout is how long a connection or an exit waits for the broker.
	brokerTimeout    = 10 * time.Second
	keepAliveSeconds = 30
	// sessionSeconds is how long the broker keeps the messages of a client that is away.
	sessionSeconds = 7 * 24 * 60 * 60
)

// Client answers the messages of an MQTT 5 broker, and acknowledges each once the broker has its answer.
type Client struct {
	options ClientOptions
	router  router
	// window is how many messages are worked on at once.
	window int
	budget *memory.Budget
	status *message.BrokerStatus
	warn   message.Warner

	// reading ends when the drain begins, and working when the drain's time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	// stopped is closed once the last connection has ended.
	stopped chan struct{}
}

// Connect begins to answer from a service that has a config. It fails if the broker refuses it, but a broker that
// cannot be reached is waited for. The client must be shut down.
func Connect(ctx context.Context, service *gateway.Service, options ClientOptions) (*Client, error) {
	c := &Client{
		options: options,
		router:  newRouter(service, clientDoor, options.Routes, codecFor(options.Konduit)),
		window:  message.Window(service.Limits(), 1),
		budget:  service.Memory(),
		warn:    message.NewWarner(),
		stopped: make(chan struct{}),
	}
	if err := cmp.Or(options.Check(), c.router.check()); err != nil {
		return nil, err
	}

	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.reading, c.stopReading = context.WithCancel(c.working)
	first, err := c.connect(ctx)
	if err != nil && !message.Unreachable(err) {
		c.stopWorking()
		return nil, errRefused(err)
	}
	c.status = message.NewBrokerStatus(clientDoor)
	c.status.Report(err)
	go c.run(first)
	return c, nil
}

// Try logs in and leaves. It uses an ID of its own and subscribes to nothing, so it disturbs no client that has
// these options.
func (o ClientOptions) Try(ctx context.Context) error {
	if err := o.Check(); err != nil {
		return err
	}
	probe := &Client{options: o, window: 1, warn: message.NewWarner(), working: ctx}
	packet := probe.connectPacket()
	packet.ClientID = "tutti" + rand.Text()[:16]
	packet.CleanStart = true
	packet.Properties.SessionExpiryInterval = nil

	conn, err := probe.login(ctx, packet)
	if message.Unreachable(err) {
		return err
	}
	if err != nil {
		return errRefused(err)
	}
	defer conn.close()
	return conn.paho.Disconnect(new(paho.Disconnect))
}

func errRefused(err error) error { return fmt.Errorf("the MQTT broker refused the client: %w", err) }

// Shutdown takes no more messages, answers those that it has until ctx ends, and disconnects.
func (c *Client) Shutdown(ctx context.Context) {
	c.stopReading()
	defer c.stopWorking()
	defer context.AfterFunc(ctx, c.stopWorking)()
	<-c.stopped
}

// run serves one connection after another until the drain. conn is the first, or nil if connecting failed.
func (c *Client) run(conn *brokerConn) {
	defer close(c.stopped)
	for tries := 0; ; tries++ {
		if conn != nil {
			began := time.Now()
			conn.serve()
			// Only a connection that lasted resets the backoff. Two clients with one ID disconnect each other, and
			// must not do so at full speed.
			if time.Since(began) > brokerTimeout || conn.hasOverflowed() {
				tries = 0
			}
			if !conn.hasOverflowed() {
				c.report(errors.New("the connection was lost"))
			}
		}
		if !message.Backoff(c.reading, tries) {
			return
		}

		var err error
		conn, err = c.connect(c.reading)
		c.report(err)
	}
}

// report records the broker's state, unless the drain has begun and so may be the cause of err.
func (c *Client) report(err error) {
	if c.reading.Err() == nil {
		c.status.Report(err)
	}
}
