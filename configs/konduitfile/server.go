package konduitfile

import (
	"os"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// Server is all of a config but its pipeline, with the KONDUIT_* variables applied.
type Server struct {
	// Host and Port are those of the listener or, for KAFKA, of the broker.
	Host                   string   `key:"host"`
	Port                   int      `key:"port" min:"0" max:"65535"`
	UseSSL                 bool     `key:"useSsl"`
	SSLKeyPath             string   `key:"sslKeyPath"`
	SSLCertificatePath     string   `key:"sslCertificatePath"`
	Protocol               string   `key:"protocol" enum:"HTTP,GRPC,MQTT,KAFKA"`
	StaticContentRoot      string   `key:"staticContentRoot"`
	StaticContentURL       string   `key:"staticContentUrl"`
	StaticContentIndexPage string   `key:"staticContentIndexPage"`
	Kafka                  Kafka    `key:"kafkaConfiguration"`
	MQTT                   struct{} `key:"mqttConfiguration"`
	CustomEndpoints        []string `key:"customEndpoints"`
}

// Kafka is a Server's kafkaConfiguration.
type Kafka struct {
	Health            bool   `key:"startHttpServerForKafka"`
	HealthHost        string `key:"httpKafkaHost"`
	HealthPort        int    `key:"httpKafkaPort" min:"0" max:"65535"`
	Topic             string `key:"consumerTopicName"`
	KeyDeserializer   string `key:"consumerKeyDeserializerClass"`
	ValueDeserializer string `key:"consumerValueDeserializerClass"`
	Group             string `key:"consumerGroupId"`
	OffsetReset       string `key:"consumerAutoOffsetReset" enum:"earliest,latest"`
	AutoCommit        string `key:"consumerAutoCommit" enum:"true,false"`
	OutTopic          string `key:"producerTopicName"`
	KeySerializer     string `key:"producerKeySerializerClass"`
	ValueSerializer   string `key:"producerValueSerializerClass"`
	Acks              string `key:"producerAcks" enum:"0,1,all,-1"`
}

const (
	vertxClasses = "io.vertx.kafka.client.serialization."
	kafkaClasses = "org.apache.kafka.common.serialization."
)

// ReadsProto reports whether requests are in protobuf, and not in JSON.
func (k Kafka) ReadsProto() bool { return k.ValueDeserializer == vertxClasses+"BufferDeserializer" }

// WritesProto reports whether answers are in protobuf, and not in JSON.
func (k Kafka) WritesProto() bool { return k.ValueSerializer == vertxClasses+"BufferSerializer" }

func defaultServer() Server {
	const (
		deserializer = vertxClasses + "JsonObjectDeserializer"
		serializer   = vertxClasses + "JsonObjectSerializer"
	)
	return Server{
		Host:                   "localhost",
		Protocol:               "HTTP",
		StaticContentRoot:      "static-content",
		StaticContentURL:       "/static-content",
		StaticContentIndexPage: "/index.html",
		Kafka: Kafka{
			Health:            true,
			HealthHost:        "localhost",
			Topic:             "inference-in",
			KeyDeserializer:   deserializer,
			ValueDeserializer: deserializer,
			Group:             "konduit-serving-consumer-group",
			OffsetReset:       "earliest",
			AutoCommit:        "true",
			OutTopic:          "inference-out",
			KeySerializer:     serializer,
			ValueSerializer:   serializer,
			Acks:              "1",
		},
	}
}

// kafkaVariables are environment variables, each with the key that it overrides.
// Konduit does call the producer's serializer a deserializer.
var kafkaVariables = []struct{ name, key string }{
	{"KONDUIT_START_HTTP_SERVER_FOR_KAFKA", "startHttpServerForKafka"},
	{"KONDUIT_HTTP_KAFKA_HOST", "httpKafkaHost"},
	{"KONDUIT_HTTP_KAFKA_PORT", "httpKafkaPort"},
	{"KONDUIT_CONSUMER_TOPIC_NAME", "consumerTopicName"},
	{"KONDUIT_KAFKA_CONSUMER_DESERIALIZER_CLASS", "consumerValueDeserializerClass"},
	{"KONDUIT_CONSUMER_GROUP_ID", "consumerGroupId"},
	{"KONDUIT_CONSUMER_OFFSET_RESET", "consumerAutoOffsetReset"},
	{"KONDUIT_PRODUCER_TOPIC_NAME", "producerTopicName"},
	{"KONDUIT_KAFKA_PRODUCER_DESERIALIZER_CLASS", "producerValueSerializerClass"},
	{"KONDUIT_PRODUCER_ACKS", "producerAcks"},
}

// completeServer applies the environment to a decoded Server, resolves its paths, and checks it.
func (r *reader) completeServer(s *Server, root *document.Node) {
	r.overrideFromEnv(s, "KONDUIT_SERVING_PORT", "port")
	for _, path := range []*string{&s.SSLKeyPath, &s.SSLCertificatePath, &s.StaticContentRoot} {
		*path = locate(*path, r.name)
	}
	if s.Host == "" { // which would listen on every address
		r.faultf(nearest(root, "host"), "host: it is empty: write localhost, or 0.0.0.0 for every address")
	}
	if s.Protocol != "KAFKA" {
		return
	}
	for _, variable := range kafkaVariables {
		r.overrideFromEnv(&s.Kafka, variable.name, variable.key)
	}
	if s.Kafka.Health && s.Kafka.HealthHost == "" {
		r.faultf(nearest(root, "kafkaConfiguration", "httpKafkaHost"),
			"httpKafkaHost: it is empty: write localhost, or 0.0.0.0 for every address")
	}
	r.checkClass(root, "consumerValueDeserializerClass", s.Kafka.ValueDeserializer, "Deserializer")
	r.checkClass(root, "producerValueSerializerClass", s.Kafka.ValueSerializer, "Serializer")
}

// checkClass checks that a key names a Java class whose format tutti has. suffix is Serializer or Deserializer.
func (r *reader) checkClass(root *document.Node, key, class, suffix string) {
	known := []string{vertxClasses + "JsonObject" + suffix, kafkaClasses + "String" + suffix, vertxClasses + "Buffer" + suffix}
	if !slices.Contains(known, class) {
		r.faultf(nearest(root, "kafkaConfiguration", key),
			"%s: unknown class %.120q: expected one of: %s", key, class, strings.Join(known, ", "))
	}
}

// overrideFromEnv decodes an environment variable, unless it is empty, as one key of a tagged struct.
func (r *reader) overrideFromEnv(target any, variable, key string) {
	value := os.Getenv(variable)
	if value == "" {
		return
	}
	env := document.Reader{Report: func(_ int, message string) { r.faults.Addf(dag.Position{File: variable}, "%s", message) }}
	env.Decode(mapping("", &document.Node{Kind: document.String, Key: key, Text: value}), "", target)
}
