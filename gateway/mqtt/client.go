package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const (
	clientDoor = "mqtt"
	// brokerWait is how long a connection or an exit waits for the broker.
	brokerWait       = 10 * time.Second
	keepAliveSeconds = 30
	// sessionSeconds is how long the broker keeps the messages of a client that is away.
	sessionSeconds = 7 * 24 * 60 * 60
)

// Client answers the messages of an MQTT 5 broker, and acknowledges each once the broker has its answer.
type Client struct {
	options ClientOptions
	desks   desks
	window  int
	broker  *message.Broker
	warn    func(words string, args ...any)

	// reading ends when the drain begins, and working when its time is up.
	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
	ended                    chan struct{}
}

// Connect begins to answer from a service that has a config. It fails if the broker refuses it, but a broker that
// cannot be reached is waited for. The client must be shut down.
func Connect(ctx context.Context, service *gateway.Service, options ClientOptions) (*Client, error) {
	c := &Client{
		options: options, desks: newDesks(service, clientDoor, options.Routes, codec(options.Konduit)),
		window: message.Window(service.Limits(), 1), warn: message.NewWarner(), ended: make(chan struct{}),
	}
	if err := cmp.Or(options.Check(), c.desks.check()); err != nil {
		return nil, err
	}
	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.reading, c.stopReading = context.WithCancel(c.working)
	first, err := c.connect(ctx)
	if err != nil && !message.Unreachable(err) {
		c.stopWorking()
		return nil, refused(err)
	}
	c.broker = message.NewBroker(clientDoor)
	c.broker.Report(err)
	go c.stay(first)
	return c, nil
}

// Try logs in and leaves. It has a name of its own and subscribes to nothing, so it disturbs no client with these options.
func (o ClientOptions) Try(ctx context.Context) error {
	if err := o.Check(); err != nil {
		return err
	}
	probe := &Client{options: o, window: 1, warn: message.NewWarner(), working: ctx}
	hello := probe.hello()
	hello.ClientID = "tutti" + rand.Text()[:16]
	hello.CleanStart = true
	hello.Properties.SessionExpiryInterval = nil
	l, err := probe.login(ctx, hello)
	if message.Unreachable(err) {
		return err
	} else if err != nil {
		return refused(err)
	}
	defer l.close()
	return l.paho.Disconnect(new(paho.Disconnect))
}

func refused(err error) error { return fmt.Errorf("the MQTT broker refused the client: %w", err) }

// Shutdown takes no more messages, answers those that it has until ctx ends, and disconnects.
func (c *Client) Shutdown(ctx context.Context) {
	c.stopReading()
	defer c.stopWorking()
	defer context.AfterFunc(ctx, c.stopWorking)()
	<-c.ended
}

// stay keeps a connection until the drain. It is given the first, or nil.
func (c *Client) stay(l *link) {
	defer close(c.ended)
	for tries := 0; ; tries++ {
		if l != nil {
			since := time.Now()
			l.serve()
			if time.Since(since) > brokerWait { // two clients with one ID must not chase each other at full speed
				tries = 0
			}
			if c.reading.Err() == nil {
				c.broker.Report(errors.New("the connection was lost"))
			}
		}
		if !message.Pause(c.reading, tries) {
			return
		}
		var err error
		l, err = c.connect(c.reading)
		if c.reading.Err() == nil {
			c.broker.Report(err)
		}
	}
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	address, secure, _ := c.options.address() // which was checked
	if secure {
		return (&tls.Dialer{Config: c.options.TLS}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// connect returns a link that is subscribed, and must be served.
func (c *Client) connect(ctx context.Context) (*link, error) {
	l, err := c.login(ctx, c.hello())
	if err != nil {
		return nil, err
	}
	if err := c.subscribe(ctx, l); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// hello asks for the client's session, which outlives the connection.
func (c *Client) hello() *paho.Connect {
	return &paho.Connect{
		ClientID:     c.options.ID,
		KeepAlive:    keepAliveSeconds,
		Username:     c.options.User,
		UsernameFlag: c.options.User != "",
		Password:     []byte(c.options.Password),
		PasswordFlag: c.options.Password != "",
		Properties: &paho.ConnectProperties{
			ReceiveMaximum:        new(uint16(c.window)),
			SessionExpiryInterval: new(uint32(sessionSeconds)),
			RequestProblemInfo:    true,
		},
	}
}

// login returns a link with a broker whose terms lose no request.
func (c *Client) login(ctx context.Context, hello *paho.Connect) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	socket, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	l := newLink(c, socket)
	welcome, err := l.paho.Connect(ctx, hello)
	if err != nil {
		l.end()
		if welcome != nil {
			err = errors.New((&packets.Connack{ReasonCode: welcome.ReasonCode}).Reason())
		}
		return nil, err
	}
	l.begin(welcome)
	if err := checkTerms(hello, welcome.Properties); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// checkTerms refuses a broker that grants less than delivery at least once needs.
func checkTerms(hello *paho.Connect, terms *paho.ConnackProperties) error {
	if terms == nil {
		return nil
	}
	if terms.MaximumQoS != nil && *terms.MaximumQoS == 0 {
		return errors.New("its maximum QoS is 0, at which requests and answers can be lost: let it take QoS 1 (in Mosquitto, max_qos)")
	}
	kept := terms.SessionExpiryInterval
	switch {
	case kept == nil || hello.CleanStart:
	case *kept == 0:
		return errors.New("it keeps no session, so requests would be lost during a restart: let it keep the sessions of clients that are away")
	case *kept < sessionSeconds:
		slog.Info("the MQTT broker keeps a gateway's requests for less than a week", "for", time.Duration(*kept)*time.Second)
	}
	return nil
}

func (c *Client) subscribe(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	if l.group != nil { // first, so that a member that is refused gets no share
		if err := l.group.join(ctx); err != nil {
			return err
		}
	}
	for _, filter := range c.filters() {
		// A retained message would be answered again at each connection.
		wish := paho.SubscribeOptions{Topic: filter, QoS: 1, NoLocal: c.options.Group == "", RetainHandling: packets.RetainDoNotSend}
		granted, err := l.paho.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{wish}})
		if err != nil {
			return fmt.Errorf("topic %q: %w", filter, err)
		}
		if slices.Contains(granted.Reasons, packets.SubackGrantedQoS0) {
			return fmt.Errorf("topic %q: it grants only QoS 0, at which requests can be lost: let this client subscribe at QoS 1", filter)
		}
	}
	return nil
}

func (c *Client) filters() []string {
	filters, _ := subscriptions(c.options.Routes) // which were checked
	if c.options.Group != "" {
		for i := range filters {
			filters[i] = "$share/" + c.options.Group + "/" + filters[i]
		}
	}
	return filters
}
