package message_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("on purpose") }

func TestARequestWhoseBodyFailsGivesItsSlotBack(t *testing.T) {
	config, err := configs.Load(t.Context(), "",
		configs.Options{Text: `{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {t: text}}}}`})
	if err != nil {
		t.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.Requests = 1
	service := gateway.New(limits)
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	handler := message.NewHandler(service, "mqtt_server", message.Route{Topic: "in"}, nil)
	isRefused := func(body io.Reader) bool {
		request := handler.Receive(nil, message.Message{}, 0, &io.LimitedReader{R: body, N: 1})
		defer request.Release()
		return request.Refused()
	}

	for name, body := range map[string]io.Reader{"an error": iotest.ErrReader(errors.New("cut")), "a panic": panickingReader{}} {
		if !isRefused(body) {
			t.Errorf("a body that ends in %s was accepted", name)
		}
		if isRefused(strings.NewReader("a")) {
			t.Fatalf("after %s, the only slot is still taken", name)
		}
	}
	service.Close() // not deferred, since it would wait for a lease that has leaked
}
