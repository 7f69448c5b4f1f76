package mqtt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
)

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	address, secure, _ := c.options.address() // the options have been checked
	if secure {
		return (&tls.Dialer{Config: c.options.TLS}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// connect returns a connection that is subscribed, and must be served.
func (c *Client) connect(ctx context.Context) (*brokerConn, error) {
	conn, err := c.login(ctx, c.connectPacket())
	if err != nil {
		return nil, err
	}
	if err := c.subscribe(ctx, conn); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// connectPacket asks for the client's session, which outlives the connection.
func (c *Client) connectPacket() *paho.Connect {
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

// login returns a connection with no subscriptions yet. It refuses a broker that could lose requests.
func (c *Client) login(ctx context.Context, connect *paho.Connect) (*brokerConn, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	socket, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}

	conn := newBrokerConn(c, socket)
	connack, err := conn.paho.Connect(ctx, connect)
	if err != nil {
		conn.cancel()
		if connack != nil {
			err = errors.New((&packets.Connack{ReasonCode: connack.ReasonCode}).Reason())
		}
		return nil, err
	}
	conn.onConnected(connack)
	if err := checkTerms(connect, connack.Properties); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// checkTerms refuses a broker that grants less than delivery at least once needs.
func checkTerms(connect *paho.Connect, terms *paho.ConnackProperties) error {
	if terms == nil {
		return nil
	}
	if terms.MaximumQoS != nil && *terms.MaximumQoS == 0 {
		return errors.New("its maximum QoS is 0, at which requests and answers can be lost: let it take QoS 1 (in Mosquitto, max_qos)")
	}

	kept := terms.SessionExpiryInterval
	if kept == nil || connect.CleanStart {
		return nil
	}
	if *kept == 0 {
		return errors.New("it keeps no session, so requests would be lost during a restart: " +
			"let it keep the sessions of clients that are away")
	}
	if *kept < sessionSeconds {
		slog.Info("the MQTT broker keeps a gateway's requests for less than a week", "for", time.Duration(*kept)*time.Second)
	}
	return nil
}

// subscribe joins the client's group, if it has one, and subscribes to its routes at QoS 1.
func (c *Client) subscribe(ctx context.Context, conn *brokerConn) error {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	if conn.group != nil { // first, so that a member that is refused gets no share
		if err := conn.group.join(ctx); err != nil {
			return err
		}
	}
	for _, filter := range c.options.filters() {
		options := paho.SubscribeOptions{
			Topic:          filter,
			QoS:            1,
			NoLocal:        c.options.Group == "",
			RetainHandling: packets.RetainDoNotSend, // a retained message would be answered again at each connection
		}
		granted, err := conn.paho.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}})
		if err != nil {
			return fmt.Errorf("topic %q: %w", filter, err)
		}
		if slices.Contains(granted.Reasons, packets.SubackGrantedQoS0) {
			return fmt.Errorf("topic %q: it grants only QoS 0, at which requests can be lost: let this client subscribe at QoS 1", filter)
		}
	}
	return nil
}
