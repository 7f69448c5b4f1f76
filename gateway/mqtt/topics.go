package mqtt

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxPayloadBytes is within the 256 MiB that a packet can have.
	maxPayloadBytes = 255 << 20
	// maxLevels is within what Mosquitto allows a topic.
	maxLevels = 128
)

// isTopic reports whether a message may be published to a name. A broker hangs up on a client that tries any other name.
func isTopic(name string) bool {
	if name == "" || len(name) > math.MaxUint16 || strings.Count(name, "/") >= maxLevels {
		return false
	}
	return utf8.ValidString(name) && !strings.ContainsAny(name, "+#") && !strings.ContainsFunc(name, unicode.IsControl)
}

// isTopicLevel reports whether a name may be one level of a topic.
func isTopicLevel(name string) bool { return isTopic(name) && !strings.Contains(name, "/") }

// isFilter reports whether a filter is a topic in which + may stand for any level, and # for the last.
func isFilter(filter string) bool {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		endsInHash := level == "#" && i == len(levels)-1
		if level == "+" || endsInHash {
			levels[i] = "any"
		}
	}
	return isTopic(strings.Join(levels, "/"))
}

// matches reports whether a filter matches a topic.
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

// compareFilters reports whether some topic matches both filters at a broker, and whether a matches every topic that
// b matches.
func compareFilters(a, b string) (overlap, covers bool) {
	if strings.HasPrefix(a, "$") != strings.HasPrefix(b, "$") { // no wildcard stands for such a first level
		return false, false
	}

	const end = "/" // which no level can be
	levelsA := append(strings.Split(a, "/"), end)
	levelsB := append(strings.Split(b, "/"), end)
	covers = true
	for i := 0; ; i++ {
		levelA := levelsA[i]
		levelB := levelsB[i]
		switch {
		case levelA == "#" || levelB == "#":
			return true, covers && levelA == "#"
		case levelA == end || levelB == end:
			return levelA == levelB, covers && levelA == levelB
		case levelA == levelB || levelA == "+":
			continue
		case levelB == "+":
			covers = false
		default:
			return false, false
		}
	}
}
