package mqtt

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const (
	// maxPayloadBytes is within the 256 MiB that a packet can have.
	maxPayloadBytes = 255 << 20
	// maxLevels is within what Mosquitto allows a topic.
	maxLevels = 128
)

// isTopic reports whether a message may be published to a name. A broker hangs up on one who tries another.
func isTopic(name string) bool {
	return name != "" && len(name) <= math.MaxUint16 && strings.Count(name, "/") < maxLevels && utf8.ValidString(name) &&
		!strings.ContainsAny(name, "+#") && !strings.ContainsFunc(name, unicode.IsControl)
}

func isFilter(filter string) bool {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if level == "+" || level == "#" && i == len(levels)-1 {
			levels[i] = "any"
		}
	}
	return isTopic(strings.Join(levels, "/"))
}

func matches(filter, topic string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, topicRest, topicGoesOn := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !filterGoesOn || !topicGoesOn:
			return filterGoesOn == topicGoesOn || filterRest == "#"
		}
		filter = filterRest
		topic = topicRest
	}
}

// compare reports whether some topic matches both filters at a broker, and whether a has every topic of b.
func compare(a, b string) (meet, covers bool) {
	if strings.HasPrefix(a, "$") != strings.HasPrefix(b, "$") { // no wildcard stands for such a first level
		return false, false
	}
	const end = "/"
	as := append(strings.Split(a, "/"), end)
	bs := append(strings.Split(b, "/"), end)
	covers = true
	for i := 0; ; i++ {
		switch x, y := as[i], bs[i]; {
		case x == "#" || y == "#":
			return true, covers && x == "#"
		case x == end || y == end:
			return x == y, covers && x == y
		case x == y || x == "+":
		case y == "+":
			covers = false
		default:
			return false, false
		}
	}
}

// subscriptions returns filters that have each topic of some routes once, since a broker may send a message once for
// each subscription that matches it.
func subscriptions(routes []Route) (filters []string, _ error) {
	for _, route := range routes {
		if slices.ContainsFunc(routes, func(other Route) bool {
			_, covers := compare(other.Topic, route.Topic)
			return covers && other.Topic != route.Topic
		}) {
			continue
		}
		for _, other := range filters {
			if meet, _ := compare(other, route.Topic); meet {
				return nil, fmt.Errorf("the MQTT topics %q and %q overlap in part, so a broker would send some messages twice: "+
					"make one lie within the other, or add a last one that has both", other, route.Topic)
			}
		}
		filters = append(filters, route.Topic)
	}
	return filters, nil
}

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

// desks are those of a door's routes.
type desks []*message.Desk

func newDesks(service *gateway.Service, door string, routes []Route, codec message.Codec) (all desks) {
	for _, route := range routes {
		all = append(all, message.NewDesk(service, door, route, codec))
	}
	return all
}

func (all desks) check() error {
	for _, desk := range all {
		if err := desk.Check(); err != nil {
			return err
		}
	}
	return nil
}

// find returns the first that matches a topic, or nil.
func (all desks) find(topic string) *message.Desk {
	for _, desk := range all {
		if matches(desk.Topic, topic) {
			return desk
		}
	}
	return nil
}

// answerTopic returns where the answer to a message goes, and whether that is a topic.
func answerTopic(desk *message.Desk, topic, responseTopic string) (string, bool) {
	to := cmp.Or(responseTopic, desk.Out, topic+"-out")
	return to, isTopic(to)
}
