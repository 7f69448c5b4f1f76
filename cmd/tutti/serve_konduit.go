package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// konduitSettings are the settings that come with a config of Konduit Serving.
type konduitSettings struct {
	// konduit is nil for a config of another format.
	konduit *konduitfile.Server
	// configText is a config that was given in place of a path.
	configText string
	// onlyHealth says that the HTTP port is the one beside a Kafka consumer.
	onlyHealth bool
}

// konduitFlags are the flags of Konduit's serve.
type konduitFlags struct {
	all     *pflag.FlagSet // the command's
	ignored *pflag.FlagSet // accepted with a warning

	config     string
	host       string
	port       uint16
	background bool
	service    string
}

func addKonduitFlags(flags *pflag.FlagSet) *konduitFlags {
	k := &konduitFlags{all: flags, ignored: pflag.NewFlagSet("", pflag.ContinueOnError)}
	flags.StringVarP(&k.config, "config", "c", "", "Konduit's name for CONFIG, which may also be the text of one")

	for _, name := range []string{"serving-id", "classpath", "java-opts", "addDep", "launcher-class", "profileName"} {
		k.ignored.StringArray(name, nil, "")
	}
	k.ignored.UintP("instances", "i", 1, "")
	k.ignored.Bool("runWithManifest", false, "")

	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	hidden.StringVar(&k.host, "host", "", "")
	hidden.Uint16VarP(&k.port, "port", "p", 0, "")
	hidden.BoolVarP(&k.background, "background", "b", false, "")
	hidden.StringVarP(&k.service, "service", "s", "inference", "")
	hidden.AddFlagSet(k.ignored)
	addHidden(flags, hidden)
	return k
}

// apply changes the settings as the flags say and, where tutti's own flags leave room, as the listeners of a Konduit
// config do. It returns the arguments with the config among them.
func (k *konduitFlags) apply(ctx context.Context, s *settings, args []string, kinds []dag.Kind) ([]string, error) {
	if err := k.check(args); err != nil {
		return nil, err
	}
	if isConfigText(k.config) {
		s.configText = k.config
	} else if k.all.Changed("config") {
		args = []string{k.config}
	}
	k.ignored.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			slog.Warn("this flag of Konduit has no effect in tutti", "flag", "--"+flag.Name)
		}
	})

	path, err := configPath(args)
	if err != nil {
		return nil, err
	}
	s.konduit, err = readKonduitServer(ctx, path, configs.Options{Kinds: kinds, Text: s.configText})
	if err != nil {
		return nil, err
	}
	if s.konduit == nil {
		if k.all.Changed("host") || k.all.Changed("port") {
			return nil, errors.New("--host and --port are for a Konduit config: give --http HOST:PORT")
		}
		return args, nil
	}

	if k.host != "" {
		s.konduit.Host = k.host
	}
	if k.all.Changed("port") {
		s.konduit.Port = int(k.port)
	}
	return args, s.applyKonduitServer(k.all)
}

func (k *konduitFlags) check(args []string) error {
	switch {
	case k.background:
		return errors.New("there is no --background: " + inBackground)
	case k.service != "inference":
		return fmt.Errorf("--service takes only inference, not %q", k.service)
	case k.all.Changed("config") && len(args) > 0:
		return errors.New("give CONFIG or --config, but not both")
	default:
		return nil
	}
}

// isConfigText reports whether the value of --config is YAML or JSON, and not a path.
func isConfigText(value string) bool {
	if _, err := os.Stat(value); err == nil {
		return false
	}
	return strings.Contains(value, "\n") || strings.Contains(value, ": ") || strings.HasPrefix(strings.TrimSpace(value), "{")
}

// readKonduitServer returns the listeners of a config without compiling the rest, so that ports can open before the models
// load. The result is nil for any other format, and for a pipe, which can be read only once.
func readKonduitServer(ctx context.Context, path string, options configs.Options) (_ *konduitfile.Server, err error) {
	if info, err := os.Stat(path); s3.IsRef(path) || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	data := []byte(options.Text)
	if path != "" {
		data, err = textfile.Read(path, tuttifile.MaxBytes)
	}
	file, faults := konduitfile.Parse(path, data, options.Kinds)
	err = cmp.Or(err, faults.Err())
	if err != nil {
		options.CheckOnly = true
		_, loadErr := configs.Load(ctx, path, options) // also has the faults of the steps
		return nil, cmp.Or(loadErr, err)
	}
	if file == nil {
		return nil, nil
	}
	return &file.Server, nil
}

// applyKonduitServer opens the one door that the config names, and no other unless a flag does.
func (s *settings) applyKonduitServer(flags *pflag.FlagSet) error {
	file := s.konduit
	host := file.Host
	addresses := map[string]string{file.Protocol: net.JoinHostPort(host, strconv.Itoa(file.Port))}
	if k := file.Kafka; file.Protocol == "KAFKA" && k.Health {
		host = k.HealthHost
		addresses["HTTP"] = net.JoinHostPort(k.HealthHost, strconv.Itoa(k.HealthPort))
	}
	if err := s.applyKonduitKafka(flags, file); err != nil {
		return err
	}

	if !addressGiven(flags, "http") {
		s.http = addresses["HTTP"]
		s.onlyHealth = file.Protocol == "KAFKA"
	}
	if !addressGiven(flags, "grpc") {
		s.grpc = addresses["GRPC"]
	}
	if !addressGiven(flags, "mqtt") {
		s.mqtt = addresses["MQTT"]
	}

	s.kafka.Konduit = true
	s.kafka.ReadsProto = file.Kafka.ReadsProto()
	s.kafka.WritesProto = file.Kafka.WritesProto()
	s.mqttClient.Konduit = true
	s.mqttServer.Konduit = true
	s.mqttServer.ExactlyOnce = true

	if file.UseSSL && s.tls.Cert == "" && s.tls.Key == "" {
		s.useKonduitCertificate(host)
	}
	return nil
}

// useKonduitCertificate turns TLS on with the config's certificate, or else with a self-signed one for host.
func (s *settings) useKonduitCertificate(host string) {
	if s.konduit.SSLCertificatePath == "" || s.konduit.SSLKeyPath == "" {
		slog.Warn("the certificate is self-signed, so no client can verify it: set both sslCertificatePath and sslKeyPath")
		s.tls.SelfSigned = host
		return
	}
	s.tls.Cert = s.konduit.SSLCertificatePath
	s.tls.Key = s.konduit.SSLKeyPath
}

// applyKonduitKafka fills in, from a config with the protocol KAFKA, the settings that no flag has set.
func (s *streamSettings) applyKonduitKafka(flags *pflag.FlagSet, file *konduitfile.Server) error {
	if file == nil || file.Protocol != "KAFKA" {
		return nil
	}
	if len(s.kafka.Brokers) == 0 {
		if file.Port == 0 {
			return errors.New("with the protocol KAFKA, host and port are the broker's, and the port is 0: name it, or give --kafka-broker")
		}
		s.kafka.Brokers = []string{net.JoinHostPort(file.Host, strconv.Itoa(file.Port))}
	}
	k := file.Kafka
	if len(s.kafka.Routes) == 0 {
		s.kafka.Routes = []kafka.Route{{Topic: k.Topic, Out: k.OutTopic}}
	}
	setUnlessGiven := func(flag string, setting *string, value string) {
		if !flags.Changed(flag) {
			*setting = value
		}
	}
	setUnlessGiven("kafka-group", &s.kafka.Group, k.Group)
	setUnlessGiven("kafka-offset-reset", &s.kafka.OffsetReset, k.OffsetReset)
	setUnlessGiven("kafka-acks", &s.kafka.Acks, k.Acks)
	return nil
}
