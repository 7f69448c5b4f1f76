// Package mqtt has the two doors for MQTT: a Client of a broker, and a Server to which clients connect themselves.
package mqtt

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/konduit"
)

// Route leads the messages that match a topic filter to an ensemble.
type Route = message.Route

// DefaultMaxConnections is that of a Server whose options name none.
const DefaultMaxConnections = 10_000

// ServerOptions set up a Server. The zero value answers any topic T from the default ensemble, on T-out.
type ServerOptions struct {
	// Routes, if there are any, are the only topics that it answers.
	Routes []Route
	// ExactlyOnce sends every answer at QoS 2. Otherwise an answer has the QoS of its request.
	ExactlyOnce bool
	// MaxConnections is how many clients may be connected at once.
	MaxConnections int
	// BodyTimeout is how long a packet may take to arrive once it has begun, by default a minute.
	BodyTimeout time.Duration
	// Konduit makes the payloads Konduit Serving's records in Data JSON, and not what /predict takes and gives.
	Konduit bool
}

// ClientOptions set up a Client. Broker, Routes and ID are required.
type ClientOptions struct {
	// Broker is mqtt://HOST[:PORT], or mqtts:// for TLS.
	Broker string
	Routes []Route
	// Group, if not empty, shares the subscriptions among the clients that name it.
	Group string
	// ID names the session in which the broker keeps requests while the client is away. It must be this client's alone,
	// and the same after a restart.
	ID string
	// TLS is for mqtts. Nil trusts the system's authorities.
	TLS            *tls.Config
	User, Password string
	// Konduit makes the payloads Konduit Serving's records in Data JSON, and not what /predict takes and gives.
	Konduit bool
}

func codec(records bool) message.Codec {
	if !records {
		return nil
	}
	return konduit.MessageCodec{}
}

// Check refuses options that cannot work.
func (o ServerOptions) Check() error {
	if o.MaxConnections < 0 || o.BodyTimeout < 0 {
		return errors.New("the limits of the MQTT server must not be below 0")
	}
	return checkRoutes(o.Routes)
}

// Check refuses options that cannot work. It connects to nothing.
func (o ClientOptions) Check() error {
	if o.Broker == "" || len(o.Routes) == 0 {
		return errors.New("the MQTT client needs both a broker and a topic")
	}
	if o.Group != "" && (!isTopic(o.Group) || strings.Contains(o.Group, "/")) {
		return fmt.Errorf("the MQTT group %q must not have /, + or #", o.Group)
	}
	if _, _, err := o.address(); err != nil {
		return err
	}
	if o.ID == "" {
		return errors.New("the MQTT client needs an ID, under which the broker keeps its requests during a restart")
	}
	_, err := subscriptions(o.Routes)
	return cmp.Or(checkRoutes(o.Routes), err)
}

// address returns the broker's. No error quotes the URL, which may have a password.
func (o ClientOptions) address() (address string, secure bool, _ error) {
	broker, err := url.Parse(o.Broker)
	switch {
	case err != nil || broker.Scheme != "mqtt" && broker.Scheme != "mqtts" || broker.Hostname() == "" || len(broker.Path) > 1 || broker.RawQuery != "":
		return "", false, errors.New("the MQTT broker must be mqtt://HOST[:PORT], or mqtts:// for TLS")
	case broker.User != nil:
		return "", false, errors.New("the URL of the MQTT broker must have no user or password, which have their own settings")
	case broker.Scheme == "mqtts":
		return net.JoinHostPort(broker.Hostname(), cmp.Or(broker.Port(), "8883")), true, nil
	case o.TLS != nil:
		return "", false, errors.New("TLS files are named for the MQTT broker, so its URL must begin with mqtts://")
	default:
		return net.JoinHostPort(broker.Hostname(), cmp.Or(broker.Port(), "1883")), false, nil
	}
}
