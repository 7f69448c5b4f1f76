package telemetry

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

// A parser returns a variable's value in the form that the Go SDK reads, or "" to leave the variable unset. Its error
// says what could not be used, and may come with the part that could. Neither quotes a value that may be a secret.
type parser func(value string) (usable string, _ error)

const (
	otlpPrefix = "OTEL_EXPORTER_OTLP_"
	// maxQueueSize bounds the queues, which the SDK allocates whole at the start.
	maxQueueSize = 1 << 20
)

// parsers returns the parser of each variable that the SDK reads, except for the endpoints and the sampler's
// argument, whose meanings depend on other variables.
func parsers() map[string]parser {
	count := integer(0, math.MaxInt32)
	delay := integer(1, math.MaxInt32) // with 0, a processor would spin
	size := integer(1, maxQueueSize)
	all := map[string]parser{
		"OTEL_SDK_DISABLED":             oneOf("true", "false"),
		"OTEL_CONFIG_FILE":              configFile,
		"OTEL_EXPERIMENTAL_CONFIG_FILE": configFile,
		"OTEL_SERVICE_NAME":             text,
		"OTEL_RESOURCE_ATTRIBUTES":      resourceAttributes,
		"OTEL_PROPAGATORS":              listOf("tracecontext", "baggage", "b3", "b3multi", "jaeger", "xray", "ottrace", "none"),

		"OTEL_TRACES_EXPORTER": listOf("otlp", "console", "none"),
		"OTEL_TRACES_SAMPLER": oneOf("always_on", "always_off", "traceidratio",
			"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"),
		"OTEL_LOGS_EXPORTER": listOf("otlp", "console", "none"),

		"OTEL_METRICS_EXPORTER":             listOf("otlp", "console", "prometheus", "none"),
		"OTEL_METRICS_PRODUCERS":            listOf("prometheus", "none"),
		"OTEL_METRICS_EXEMPLAR_FILTER":      oneOf("always_on", "always_off", "trace_based"),
		"OTEL_METRIC_EXPORT_INTERVAL":       delay,
		"OTEL_METRIC_EXPORT_TIMEOUT":        timeout,
		"OTEL_METRIC_EXPORT_MAX_BATCH_SIZE": size,

		otlpPrefix + "METRICS_TEMPORALITY_PREFERENCE":        oneOf("cumulative", "delta", "lowmemory"),
		otlpPrefix + "METRICS_DEFAULT_HISTOGRAM_AGGREGATION": oneOf("explicit_bucket_histogram", "base2_exponential_bucket_histogram"),

		"OTEL_SPAN_EVENT_COUNT_LIMIT":      count,
		"OTEL_SPAN_LINK_COUNT_LIMIT":       count,
		"OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT": count,
		"OTEL_LINK_ATTRIBUTE_COUNT_LIMIT":  count,
	}
	for _, prefix := range []string{"OTEL_", "OTEL_SPAN_", "OTEL_LOGRECORD_"} {
		all[prefix+"ATTRIBUTE_COUNT_LIMIT"] = count
		all[prefix+"ATTRIBUTE_VALUE_LENGTH_LIMIT"] = count
	}
	for _, prefix := range []string{"OTEL_BSP_", "OTEL_BLRP_"} {
		all[prefix+"SCHEDULE_DELAY"] = delay
		all[prefix+"EXPORT_TIMEOUT"] = timeout
		all[prefix+"MAX_QUEUE_SIZE"] = size
		all[prefix+"MAX_EXPORT_BATCH_SIZE"] = size
	}
	for _, signal := range []string{"", "TRACES_", "METRICS_", "LOGS_"} {
		prefix := otlpPrefix + signal
		all[prefix+"PROTOCOL"] = protocol
		all[prefix+"HEADERS"] = headers
		all[prefix+"COMPRESSION"] = oneOf("gzip", "none")
		all[prefix+"INSECURE"] = oneOf("true", "false")
		all[prefix+"TIMEOUT"] = timeout
	}
	return all
}

// oneOf accepts one of the known words, in any case.
func oneOf(known ...string) parser {
	return func(value string) (string, error) {
		if word := strings.ToLower(value); slices.Contains(known, word) {
			return word, nil
		}
		return "", fmt.Errorf("%.60q is ignored: expected one of %s", value, strings.Join(known, ", "))
	}
}

// listOf keeps each known word of a list once. The word none stands alone.
func listOf(known ...string) parser {
	return func(value string) (string, error) {
		var words []string
		var faults []error
		for _, item := range splitList(value) {
			word, err := oneOf(known...)(item)
			if err != nil {
				faults = append(faults, err)
			} else if !slices.Contains(words, word) {
				words = append(words, word)
			}
		}
		if len(words) > 1 && slices.Contains(words, "none") {
			return "none", errors.New("the list has none, so the rest of it is ignored")
		}
		return strings.Join(words, ","), errors.Join(faults...)
	}
}

// splitList splits a list at its commas, and leaves out white space and empty items.
func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			items = append(items, trimmed)
		}
	}
	return items
}

func protocol(value string) (string, error) {
	if strings.EqualFold(value, "http/json") {
		return "http/protobuf", errors.New("http/json is not supported, so http/protobuf is sent to the same endpoint")
	}
	return oneOf("http/protobuf", "grpc")(value)
}

func integer(least, most int) parser {
	return func(value string) (string, error) {
		number, err := strconv.Atoi(value)
		if err != nil || number < least || number > most {
			return "", fmt.Errorf("%.60q is ignored: expected a whole number from %d to %d", value, least, most)
		}
		return strconv.Itoa(number), nil
	}
}

// timeout takes milliseconds. The standard gives 0 the meaning of no limit, which only parts of the SDK know.
func timeout(value string) (string, error) {
	milliseconds, err := integer(0, math.MaxInt32)(value)
	if milliseconds == "0" {
		return strconv.Itoa(math.MaxInt32), nil
	}
	return milliseconds, err
}

// ratio accepts a number from 0 to 1.
func ratio(value string) (string, error) {
	if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= 1 {
		return value, nil
	}
	return "", fmt.Errorf("%.60q is ignored: expected a number from 0 to 1", value)
}

// text refuses bad UTF-8, for which protobuf would refuse every batch.
func text(value string) (string, error) {
	if !utf8.ValidString(value) {
		return "", errors.New("it is ignored: expected UTF-8")
	}
	return value, nil
}

func configFile(string) (string, error) {
	return "", errors.New("it is ignored: tutti reads only the other OTEL_* variables")
}

// splitPair splits KEY=VALUE, and decodes the value.
func splitPair(item string) (key, value string, ok bool) {
	key, encoded, found := strings.Cut(item, "=")
	key = strings.TrimSpace(key)
	value, err := url.PathUnescape(strings.TrimSpace(encoded))
	wellFormed := found && key != "" && err == nil
	return key, value, wellFormed && utf8.ValidString(key) && utf8.ValidString(value)
}

// resourceAttributes drops the whole list for one bad item, as the standard asks.
func resourceAttributes(list string) (string, error) {
	pairs := splitList(list)
	for i, item := range pairs {
		if _, _, ok := splitPair(item); !ok {
			return "", fmt.Errorf("the list is ignored: item %d is not KEY=VALUE with a percent-encoded value", i+1)
		}
	}
	return strings.Join(pairs, ","), nil
}

// headers keeps the valid items of a list of headers.
func headers(list string) (string, error) {
	var usable []string
	var faults []error
	for i, item := range splitList(list) {
		name, value, ok := splitPair(item)
		if ok && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			usable = append(usable, item)
		} else {
			faults = append(faults, fmt.Errorf("item %d is ignored: expected a header, as NAME=VALUE with a percent-encoded value", i+1))
		}
	}
	return strings.Join(usable, ","), errors.Join(faults...)
}
