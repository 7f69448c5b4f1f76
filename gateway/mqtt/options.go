package mqtt

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/konduit"
)

// Route leads the messages that match a topic filter to an ensemble.
type Route = message.Route

// DefaultMaxConnections is the default of ServerOptions.MaxConnections.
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

// codecFor returns the codec of the payloads, which is nil for the default one.
func codecFor(isKonduit bool) message.Codec {
	if !isKonduit {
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
	if o.Group != "" && !isTopicLevel(o.Group) {
		return fmt.Errorf("the MQTT group %q must not have /, + or #", o.Group)
	}
	if _, _, err := o.address(); err != nil {
		return err
	}
	if o.ID == "" {
		return errors.New("the MQTT client needs an ID, under which the broker keeps its requests during a restart")
	}
	if err := checkRoutes(o.Routes); err != nil {
		return err
	}
	_, err := subscriptions(o.Routes)
	return err
}

// address returns the broker's host and port, and whether it takes TLS. No error quotes the URL,
// which may have a password.
func (o ClientOptions) address() (address string, secure bool, _ error) {
	broker, err := url.Parse(o.Broker)
	switch {
	case err != nil || !isBrokerURL(broker):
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

// isBrokerURL reports whether a URL has one of MQTT's schemes, a host, and no path or query.
func isBrokerURL(u *url.URL) bool {
	knownScheme := u.Scheme == "mqtt" || u.Scheme == "mqtts"
	return knownScheme && u.Hostname() != "" && len(u.Path) <= 1 && u.RawQuery == ""
}

// filters returns the topic filters to subscribe to. The options must have been checked.
func (o ClientOptions) filters() []string {
	filters, _ := subscriptions(o.Routes)
	if o.Group != "" {
		for i := range filters {
			filters[i] = "$share/" + o.Group + "/" + filters[i]
		}
	}
	return filters
}
