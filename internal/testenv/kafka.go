//go:build unix

package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var errNoKafka = errors.New("the Kafka broker is not installed: run make test-setup, with Java and Maven")

// KafkaServer is a real Kafka broker on loopback. It creates no topic by itself, and keeps its records over a restart.
type KafkaServer struct {
	// Addr is open to all. Secure asks for TLS, and for the user tutti with the password secret, by PLAIN or SCRAM.
	Addr, Secure string
	// Cert is the authority of Secure.
	Cert string
	daemon
}

const kafkaConfig = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[1]s
controller.listener.names=CONTROLLER
listeners=CONTROLLER://%[1]s,%[2]s
advertised.listeners=%[2]s
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL
log.dirs=%[3]s
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.cleaner.dedupe.buffer.size=2000000
log.index.size.max.bytes=100000
`

const kafkaSecurity = `ssl.keystore.type=PEM
ssl.keystore.location=%s
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_tutti="secret";
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// Kafka starts a broker that ends with its test. That takes seconds, so tests should share one.
func Kafka(t testing.TB) *KafkaServer {
	t.Helper()
	cert, key := selfSigned(t)
	keystore := File(t, "keystore.pem", string(Read(t, key))+string(Read(t, cert)))
	s := &KafkaServer{Addr: freeAddress(t), Secure: freeAddress(t), Cert: cert}
	folder := t.TempDir()
	t.Cleanup(s.Kill)
	err := s.launch(folder, freeAddress(t), fmt.Sprintf(kafkaSecurity, keystore))
	if errors.Is(err, errNoKafka) {
		Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// StartKafka starts a broker for a benchmark, which has no test. The caller gives a folder and two free addresses,
// and must call Kill. The broker has no Secure address.
func StartKafka(folder, address, controller string) (*KafkaServer, error) {
	s := &KafkaServer{Addr: address}
	return s, s.launch(folder, controller, "")
}

// launch writes the broker's config, formats its storage and starts it. security has more lines for the config.
func (s *KafkaServer) launch(folder, controller, security string) error {
	home := filepath.Join(Root(), ".cache", "kafka")
	if _, err := os.Stat(filepath.Join(home, "installed")); err != nil {
		return errNoKafka
	}

	listeners := "PLAINTEXT://" + s.Addr
	config := filepath.Join(folder, "server.properties")
	if s.Secure != "" {
		listeners += ",SECURE://" + s.Secure
	}
	text := fmt.Sprintf(kafkaConfig, controller, listeners, filepath.Join(folder, "data")) + security
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}

	java := strings.Fields("java -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData")
	java = append(java, "-cp", filepath.Join(home, "lib", "*"))
	format := exec.Command(java[0], slices.Concat(java[1:], []string{
		"kafka.tools.StorageTool", "format", "-t", "dHV0dGktdGVzdC1rYWZrYQ", "-c", config,
		"--add-scram", "SCRAM-SHA-256=[name=tutti,password=secret]",
		"--add-scram", "SCRAM-SHA-512=[name=tutti,password=secret]",
	})...)
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
	}
	s.daemon = daemon{command: append(java, "kafka.Kafka", config), ready: "Kafka Server started"}
	return s.start()
}
