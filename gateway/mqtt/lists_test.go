package mqtt

import (
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

func TestAListOverABrokerIsRows(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")
	connect(t, broker, new(streamtest.Model), ClientOptions{})
	u.send("t", 1, `["a", "b"]`, `[{"id": 7, "text": "a"}, {"text": "b"}]`, "[vip] a")
	u.expect("t-out", `{"loud":["A","B"]}`, `[{"loud":"A"},{"loud":"B"}]`, "[VIP] A")
}
