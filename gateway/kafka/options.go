package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/konduit"
)

// Route leads the records of a topic to an ensemble.
type Route = message.Route

// Options set up the door. Brokers, Routes and Group are required.
type Options struct {
	// Brokers are some of the cluster's brokers, as HOST:PORT.
	Brokers []string
	Routes  []Route
	// Group is the consumer group. Its members divide the records, so each job on a topic needs its own.
	Group string
	// OffsetReset says where a group with no offset begins: earliest, the default, or latest.
	OffsetReset string
	// Acks says who must have an answer before it counts as written: all (or -1), the default, 1 or 0.
	Acks string
	// TLS is nil for plain connections.
	TLS *tls.Config
	// SASL is plain, scram-sha-256 or scram-sha-512, with which User logs in, or else empty.
	SASL, User, Password string
	// Konduit makes the payloads Konduit Serving's records in Data JSON, and not what /predict takes and gives.
	// With it, ReadsProto and WritesProto make the requests or the answers a DataMap in protobuf.
	Konduit, ReadsProto, WritesProto bool
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Check refuses options that cannot work. It connects to nothing.
func (o Options) Check() error {
	if _, err := o.consumerOpts(); err != nil {
		return err
	}
	if len(o.Brokers) == 0 || len(o.Routes) == 0 {
		return errors.New("the Kafka door needs both a broker and a topic")
	}
	usesProto := o.ReadsProto || o.WritesProto
	if usesProto && !o.Konduit {
		return errors.New("ReadsProto and WritesProto are for Konduit's payloads: set Konduit too")
	}
	if o.Group == "" {
		return errors.New("the Kafka door needs a consumer group, which the replicas of one job share and no other job has")
	}
	return checkRoutes(o.routes())
}

// checkRoutes refuses a topic with a bad name, one that is read twice, and a cycle of routes.
func checkRoutes(routes []Route) error {
	byTopic := map[string]Route{}
	for _, route := range routes {
		for _, topic := range []string{route.Topic, route.Out, route.Dead} {
			if !topicName.MatchString(topic) {
				return fmt.Errorf("%q is no name of a Kafka topic, which has up to 249 letters, digits, dots, dashes and underscores",
					topic)
			}
		}
		if _, twice := byTopic[route.Topic]; twice {
			return fmt.Errorf("the Kafka topic %q is named twice", route.Topic)
		}
		byTopic[route.Topic] = route
		if leadsTo(byTopic, route, route.Topic) {
			return fmt.Errorf("what is written for the Kafka topic %q would come back to it", route.Topic)
		}
	}
	return nil
}

// leadsTo reports whether what a route writes reaches a topic. The other routes must have no cycle.
func leadsTo(byTopic map[string]Route, from Route, topic string) bool {
	for _, written := range []string{from.Out, from.Dead} {
		if written == topic {
			return true
		}
		if next, isRead := byTopic[written]; isRead && leadsTo(byTopic, next, topic) {
			return true
		}
	}
	return false
}

// routes returns the routes with their defaults filled in.
func (o Options) routes() []Route {
	routes := slices.Clone(o.Routes)
	for i, route := range routes {
		routes[i].Out = cmp.Or(route.Out, route.Topic+"-out")
		routes[i].Dead = cmp.Or(route.Dead, route.Topic+"-dead")
	}
	return routes
}

// codec returns the codec of the payloads, which is nil for the default one.
func (o Options) codec() message.Codec {
	if !o.Konduit {
		return nil
	}
	return konduit.MessageCodec{ReadsProto: o.ReadsProto, WritesProto: o.WritesProto}
}
