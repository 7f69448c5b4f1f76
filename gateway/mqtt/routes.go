package mqtt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

func checkRoutes(routes []Route) error {
	for i, route := range routes {
		switch {
		case strings.HasPrefix(route.Topic, "$share/"):
			return fmt.Errorf("the MQTT topic %q is shared by naming a group, not with $share", route.Topic)
		case !isFilter(route.Topic):
			return fmt.Errorf("%q is no MQTT topic filter, in which + stands for a whole level, and # for all the last", route.Topic)
		case route.Out != "" && !isTopic(route.Out):
			return fmt.Errorf("%q is no MQTT topic to which answers can go", route.Out)
		case route.Dead != "":
			return fmt.Errorf("the MQTT topic %q takes no dead-letter topic: an error goes where the answer would", route.Topic)
		case slices.ContainsFunc(routes[:i], func(other Route) bool { return other.Topic == route.Topic }):
			return fmt.Errorf("the MQTT topic %q is named twice", route.Topic)
		}
	}
	return nil
}

// subscriptions returns filters that match each topic of some routes exactly once, since a broker may send a message
// once for each subscription that matches it.
func subscriptions(routes []Route) (filters []string, _ error) {
	for _, route := range routes {
		if isCoveredByAnother(route, routes) {
			continue
		}
		for _, other := range filters {
			if overlap, _ := compareFilters(other, route.Topic); overlap {
				return nil, fmt.Errorf("the MQTT topics %q and %q overlap in part, so a broker would send some messages twice: "+
					"make one lie within the other, or add a last one that has both", other, route.Topic)
			}
		}
		filters = append(filters, route.Topic)
	}
	return filters, nil
}

// isCoveredByAnother reports whether another route's filter matches every topic of a route.
func isCoveredByAnother(route Route, routes []Route) bool {
	return slices.ContainsFunc(routes, func(other Route) bool {
		_, covers := compareFilters(other.Topic, route.Topic)
		return covers && other.Topic != route.Topic
	})
}

// router has the handler of each of a door's routes, in order.
type router []*message.Handler

func newRouter(service *gateway.Service, door string, routes []Route, codec message.Codec) router {
	var r router
	for _, route := range routes {
		r = append(r, message.NewHandler(service, door, route, codec))
	}
	return r
}

// check refuses a route whose ensemble the running config lacks.
func (r router) check() error {
	for _, handler := range r {
		if err := handler.Check(); err != nil {
			return err
		}
	}
	return nil
}

// find returns the first handler whose filter matches a topic, or nil.
func (r router) find(topic string) *message.Handler {
	for _, handler := range r {
		if matches(handler.Topic, topic) {
			return handler
		}
	}
	return nil
}

// answerTopic returns where the answer to a message goes, and whether that is a valid topic.
func answerTopic(handler *message.Handler, requestTopic, responseTopic string) (topic string, valid bool) {
	topic = cmp.Or(responseTopic, handler.Out, requestTopic+"-out")
	return topic, isTopic(topic)
}
