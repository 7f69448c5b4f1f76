package message_test

import (
	"context"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

func TestARecordWaitsWhileTheConfigIsNoKonduitPipeline(t *testing.T) {
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	config, err := configs.Load(t.Context(), "", configs.Options{Text: `{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {t: text}}}}`})
	if err == nil {
		err = service.Start(t.Context(), config)
	}
	if err != nil {
		t.Fatal(err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	desk := message.NewDesk(service, "kafka", message.Route{Topic: "in"}, message.Konduit{})
	for body, ownFault := range map[string]bool{`{"a": 1}`: false, `{"a":`: true} {
		answer, settled := desk.Persist(t.Context(), stopped, message.Message{Payload: message.Payload{Body: []byte(body)}}, gateway.Low)
		if settled != ownFault {
			t.Errorf("%s: settled is %t, with %v", body, settled, answer.Err)
		}
	}
}
