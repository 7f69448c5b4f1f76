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

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/kafka"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// konduitSettings are those that come with a config of Konduit Serving.
type konduitSettings struct {
	// konduit is nil for a config of another format.
	konduit *konduitfile.Server
	// text is a config that was given in place of a path.
	text string
	// onlyHealth says that the HTTP port is the one beside a Kafka consumer.
	onlyHealth bool
}

// konduitFlags adds the flags of Konduit's serve. The function that it returns applies them and, under tutti's own
// flags, the listeners of a Konduit config. It returns the arguments with the config among them.
func konduitFlags(cmd *cobra.Command, s *settings, kinds []dag.Kind) func(args []string) ([]string, error) {
	flags := cmd.Flags()
	config := flags.StringP("config", "c", "", "Konduit's name for CONFIG, which may also be the text of one")

	other := pflag.NewFlagSet("", pflag.ContinueOnError)
	host := other.String("host", "", "")
	port := other.Uint16P("port", "p", 0, "")
	background := other.BoolP("background", "b", false, "")
	service := other.StringP("service", "s", "inference", "")
	ignored := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, name := range []string{"serving-id", "classpath", "java-opts", "addDep", "launcher-class", "profileName"} {
		ignored.StringArray(name, nil, "")
	}
	ignored.UintP("instances", "i", 1, "")
	ignored.Bool("runWithManifest", false, "")
	other.AddFlagSet(ignored)
	other.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(other)

	return func(args []string) ([]string, error) {
		switch _, missing := os.Stat(*config); {
		case *background:
			return nil, errors.New("there is no --background: " + inBackground)
		case *service != "inference":
			return nil, fmt.Errorf("--service takes only inference, not %q", *service)
		case !flags.Changed("config"):
		case len(args) > 0:
			return nil, errors.New("give CONFIG or --config, but not both")
		case missing != nil && (strings.Contains(*config, "\n") || strings.Contains(*config, ": ") || strings.HasPrefix(strings.TrimSpace(*config), "{")):
			s.text = *config
		default:
			args = []string{*config}
		}
		ignored.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				slog.Warn("this flag of Konduit has no effect in tutti", "flag", "--"+flag.Name)
			}
		})
		path, err := configPath(args)
		if err == nil {
			s.konduit, err = readKonduit(cmd.Context(), path, configs.Options{Kinds: kinds, Text: s.text})
		}
		switch {
		case err != nil:
			return nil, err
		case s.konduit == nil && (flags.Changed("host") || flags.Changed("port")):
			return nil, errors.New("--host and --port are for a Konduit config: give --http HOST:PORT")
		case s.konduit == nil:
			return args, nil
		}
		if *host != "" {
			s.konduit.Host = *host
		}
		if flags.Changed("port") {
			s.konduit.Port = int(*port)
		}
		return args, s.followKonduit(flags)
	}
}

// readKonduit returns the listeners of a config without compiling the rest, so that ports can open before the models
// load. It is nil for any other format, and for a pipe, which can be read only once.
func readKonduit(ctx context.Context, path string, options configs.Options) (_ *konduitfile.Server, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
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
		_, all := configs.Load(ctx, path, options) // which also has the faults of the steps
		return nil, cmp.Or(all, err)
	}
	if file == nil {
		return nil, nil
	}
	return &file.Server, nil
}

// followKonduit opens the one door that the config names, and no other unless a flag does.
func (s *settings) followKonduit(flags *pflag.FlagSet) error {
	file := s.konduit
	unless := func(flag string, setting *string, value string) bool {
		given := flags.Changed(flag) || flags.Changed(flag+"-port") || flags.Changed(flag+"-address")
		if !given {
			*setting = value
		}
		return !given
	}
	host := file.Host
	addresses := map[string]string{file.Protocol: net.JoinHostPort(host, strconv.Itoa(file.Port))}
	if k := file.Kafka; file.Protocol == "KAFKA" && k.Health {
		host = k.HealthHost
		addresses["HTTP"] = net.JoinHostPort(k.HealthHost, strconv.Itoa(k.HealthPort))
	}
	if err := s.followKonduitsKafka(flags, file); err != nil {
		return err
	}
	s.onlyHealth = unless("http", &s.http, addresses["HTTP"]) && file.Protocol == "KAFKA"
	unless("grpc", &s.grpc, addresses["GRPC"])
	unless("mqtt", &s.mqtt, addresses["MQTT"])
	s.kafka.Konduit = true
	s.kafka.ReadsProto = file.Kafka.ReadsProto()
	s.kafka.WritesProto = file.Kafka.WritesProto()
	s.mqttClient.Konduit = true
	s.mqttServer.Konduit = true
	s.mqttServer.ExactlyOnce = true
	switch {
	case !file.UseSSL || s.tls.Cert != "" || s.tls.Key != "":
	case file.SSLCertificatePath != "" && file.SSLKeyPath != "":
		s.tls.Cert = file.SSLCertificatePath
		s.tls.Key = file.SSLKeyPath
	default:
		slog.Warn("the certificate is self-signed, so no client can verify it: set both sslCertificatePath and sslKeyPath")
		s.tls.SelfSigned = host
	}
	return nil
}

// followKonduitsKafka takes from a config with that protocol what no flag has set.
func (s *streams) followKonduitsKafka(flags *pflag.FlagSet, file *konduitfile.Server) error {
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
	unless := func(flag string, setting *string, value string) {
		if !flags.Changed(flag) {
			*setting = value
		}
	}
	unless("kafka-group", &s.kafka.Group, k.Group)
	unless("kafka-offset-reset", &s.kafka.OffsetReset, k.OffsetReset)
	unless("kafka-acks", &s.kafka.Acks, k.Acks)
	return nil
}
