//go:build unix

package testenv

import (
	"fmt"
	"os/exec"
	"os/user"
	"strings"
	"testing"
)

// MosquittoServer is a real MQTT broker on loopback, which ends with its test.
type MosquittoServer struct {
	// Addr is open to all. Secure asks for TLS with a client's certificate, and for the user tutti with the password secret.
	Addr, Secure string
	// Cert is the certificate of both sides and their authority, and Key is its key.
	Cert, Key string
	daemon
}

// Mosquitto starts a broker, with more lines for the config of its open port.
func Mosquitto(t testing.TB, lines ...string) *MosquittoServer {
	t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mosquitto") // where Debian has it, off a user's PATH
	}
	if err != nil {
		Missing(t, "mosquitto is not installed")
	}
	account, err := user.Current() // started by root, the broker would become a user who cannot read its files
	if err != nil {
		t.Fatal(err)
	}
	passwords := File(t, "passwords", "tutti:secret\n")
	if output, err := exec.Command("mosquitto_passwd", "-U", passwords).CombinedOutput(); err != nil {
		t.Fatalf("mosquitto_passwd: %v\n%s", err, output)
	}

	s := &MosquittoServer{Addr: freeAddress(t), Secure: freeAddress(t)}
	s.Cert, s.Key = selfSigned(t)
	config := fmt.Sprintf(`per_listener_settings true
user %s
listener %s 127.0.0.1
certfile %s
cafile %[3]s
keyfile %s
require_certificate true
password_file %s
listener %s 127.0.0.1
allow_anonymous true
%s
`, account.Username, port(s.Secure), s.Cert, s.Key, passwords, port(s.Addr), strings.Join(lines, "\n"))
	s.daemon = daemon{command: []string{program, "-c", File(t, "mosquitto.conf", config)}, ready: " running"}
	t.Cleanup(s.Kill)
	s.Restart(t)
	return s
}
