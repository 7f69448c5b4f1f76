package admin_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/admin"
	"github.com/tutti-gateway/tutti/gateway/rest"
)

func TestReloadIsAnsweredHoweverLongItTakes(t *testing.T) {
	const writeTimeout = 500 * time.Millisecond
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	service.Guard(gateway.Unguarded(gateway.Admin))
	router := rest.New(service)
	admin.AddRoutes(router, service, http.NotFoundHandler(), func(context.Context) error {
		time.Sleep(writeTimeout + 100*time.Millisecond)
		return nil
	})
	server := httptest.NewUnstartedServer(router)
	server.Config.WriteTimeout = writeTimeout
	server.Start()
	defer server.Close()

	reply, err := server.Client().Post(server.URL+"/admin/reload", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	_ = reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Errorf("the status is %d", reply.StatusCode)
	}
}
