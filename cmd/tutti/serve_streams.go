package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/certs"
	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/gateway/mqtt"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const (
	maxPasswordBytes = 64 << 10
	// konduitDefaultGroup is the group of a Konduit config that names no other. It has the offsets of the Konduit that tutti replaces.
	konduitDefaultGroup = "konduit-serving-consumer-group"
)

// streamSettings are the settings of the doors for Kafka and MQTT.
type streamSettings struct {
	// Each of these two doors is open if its options name a broker.
	kafka      kafka.Options
	mqttClient mqtt.ClientOptions
	// mqtt is the address of mqttServer, or empty for none. The server shares the TLS and the keys of the other ports.
	mqtt       string
	mqttServer mqtt.ServerOptions

	kafkaTLS              bool
	kafkaLogin, mqttLogin login
}

// login names the files with which tutti and a broker know each other.
type login struct {
	tls          certs.ClientFiles
	passwordFile string
}

func (s *streamSettings) addBrokerFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.kafka.Brokers, "kafka-broker", nil, "the `address` of a Kafka broker")
	flags.Func("kafka-topic", "a `topic` of requests, as TOPIC[,ensemble=NAME][,out=TOPIC][,dead=TOPIC]", addRoute(&s.kafka.Routes))
	flags.StringVar(&s.kafka.Group, "kafka-group", "", "the consumer group, which only the replicas of one job share (required)")
	flags.StringVar(&s.kafka.OffsetReset, "kafka-offset-reset", "earliest", "where a new group begins: earliest or latest")
	flags.StringVar(&s.kafka.Acks, "kafka-acks", "all", "the replicas that must have an answer: all, 1 or 0")
	flags.BoolVar(&s.kafkaTLS, "kafka-tls", false, "speak TLS to Kafka, as each of the three flags below implies")
	s.kafkaLogin.addFlags(flags, "kafka", &s.kafka.User)
	flags.StringVar(&s.kafka.SASL, "kafka-sasl", "", "how that user logs in: plain, scram-sha-256 or scram-sha-512")

	flags.StringVar(&s.mqttClient.Broker, "mqtt-broker", "", "an MQTT broker to subscribe to, as mqtt://HOST[:PORT] or mqtts://")
	flags.Func("mqtt-topic", "a `filter` of requests, as TOPIC[,ensemble=NAME][,out=TOPIC]", addRoute(&s.mqttClient.Routes))
	flags.StringVar(&s.mqttClient.Group, "mqtt-group", "", "the name under which gateways share their subscriptions")
	flags.StringVar(&s.mqttClient.ID, "mqtt-client-id", "", "this gateway's own name, under which the broker keeps its messages (required)")
	s.mqttLogin.addFlags(flags, "mqtt", &s.mqttClient.User)
}

func (l *login) addFlags(flags *pflag.FlagSet, door string, user *string) {
	flags.StringVar(&l.tls.CA, door+"-tls-ca", "", "the authorities of the broker's certificate (default the system's)")
	flags.StringVar(&l.tls.Cert, door+"-tls-cert", "", "a certificate chain in PEM, to show to the broker")
	flags.StringVar(&l.tls.Key, door+"-tls-key", "", "its private key")
	flags.StringVar(user, door+"-user", "", "the name to log in with")
	flags.StringVar(&l.passwordFile, door+"-password-file", "", "a file with its password (default $"+passwordVariable(door)+")")
}

func passwordVariable(door string) string { return "TUTTI_" + strings.ToUpper(door) + "_PASSWORD" }

// read returns the password, and the TLS settings if a file is named for them.
func (l login) read(door string) (password string, tlsConfig *tls.Config, err error) {
	tlsConfig, err = l.tls.Load()
	if err != nil {
		return "", nil, fmt.Errorf("--%s-tls flags: %w", door, err)
	}
	if l.passwordFile == "" {
		return os.Getenv(passwordVariable(door)), tlsConfig, nil
	}
	text, err := textfile.Read(l.passwordFile, maxPasswordBytes)
	return strings.TrimRight(string(text), "\r\n"), tlsConfig, err
}

func addRoute(routes *[]kafka.Route) func(string) error {
	return func(text string) error {
		route, err := parseRoute(text)
		*routes = append(*routes, route)
		return err
	}
}

// parseRoute reads the value of --kafka-topic or --mqtt-topic.
func parseRoute(text string) (route kafka.Route, _ error) {
	parts := strings.Split(text, ",")
	route.Topic = parts[0]
	fields := map[string]*string{"ensemble": &route.Ensemble, "out": &route.Out, "dead": &route.Dead}
	for _, part := range parts[1:] {
		key, value, _ := strings.Cut(part, "=")
		field := fields[strings.TrimSpace(key)]
		if field == nil || *field != "" || value == "" {
			return route, errors.New("after the topic, ensemble=, out= and dead= may each come once: repeat the flag for another topic")
		}
		*field = value
	}
	return route, nil
}

// completeStreams reads the files that the settings name, and refuses settings that cannot work.
func (s *streamSettings) completeStreams(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) { err = cmp.Or(s.checkBrokerFlag(flag), err) })
	if err != nil {
		return err
	}
	if len(s.kafka.Brokers) > 0 {
		if err := s.completeKafka(flags); err != nil {
			return err
		}
	}
	if s.mqttClient.Broker != "" {
		if err := s.completeMQTTClient(); err != nil {
			return err
		}
	}
	s.mqttServer.Routes = append(s.mqttServer.Routes, s.mqttClient.Routes...)
	return s.mqttServer.Check()
}

// checkBrokerFlag refuses a --kafka-* or --mqtt-* flag that is empty, or that has no broker to apply to.
func (s *streamSettings) checkBrokerFlag(flag *pflag.Flag) error {
	forKafka := strings.HasPrefix(flag.Name, "kafka-")
	forMQTT := strings.HasPrefix(flag.Name, "mqtt-")
	if !forKafka && !forMQTT {
		return nil
	}
	forOwnServer := flag.Name == "mqtt-topic" && s.mqtt != ""
	switch {
	case flag.Value.Type() == "string" && flag.Value.String() == "": // an unset variable must not turn TLS or a guarantee off
		return fmt.Errorf("--%s is empty: give it a value, or leave the flag out", flag.Name)
	case forKafka && len(s.kafka.Brokers) == 0:
		return fmt.Errorf("--%s needs --kafka-broker", flag.Name)
	case forMQTT && s.mqttClient.Broker == "" && !forOwnServer:
		return fmt.Errorf("--%s needs --mqtt-broker", flag.Name)
	default:
		return nil
	}
}

// completeKafka reads Kafka's credentials and checks its settings. The group has no default: jobs that shared a fixed
// name would each get some of the records, and a name derived from the config would lose its offsets when the config changes.
func (s *streamSettings) completeKafka(flags *pflag.FlagSet) (err error) {
	if s.kafka.Group == "" && len(s.kafka.Routes) > 0 {
		return errors.New("--kafka-broker needs --kafka-group: a name that the replicas of this job share, and that no other job has. " +
			"To go on from the offsets of a gateway that ran without the flag, give --kafka-group tutti")
	}
	if s.kafka.Group == konduitDefaultGroup && !flags.Changed("kafka-group") {
		return fmt.Errorf("the Kafka group is Konduit's default, and jobs that share it each get only some of a topic's records: "+
			"give this job its own consumerGroupId or, to go on from Konduit's offsets, give --kafka-group %s", konduitDefaultGroup)
	}
	s.kafka.Password, s.kafka.TLS, err = s.kafkaLogin.read("kafka")
	if s.kafka.TLS == nil && s.kafkaTLS {
		s.kafka.TLS = new(tls.Config)
	}
	return cmp.Or(err, s.kafka.Check())
}

// completeMQTTClient reads the MQTT broker's credentials and checks its settings. The client id has no default:
// a host's name changes with its container, and two gateways may share a host.
func (s *streamSettings) completeMQTTClient() (err error) {
	if s.mqttClient.ID == "" && len(s.mqttClient.Routes) > 0 {
		return errors.New("--mqtt-broker needs --mqtt-client-id: a name that is this gateway's alone, and the same after a restart. " +
			"The broker keeps requests under it while the gateway is away")
	}
	s.mqttClient.Password, s.mqttClient.TLS, err = s.mqttLogin.read("mqtt")
	return cmp.Or(err, s.mqttClient.Check())
}
