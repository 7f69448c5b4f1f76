package openapi_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/openapi"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const config = `
version: 1
default: secret
ensembles:
  secret: {inputs: {text: string, v: {type: "fp32[1]", default: [1]}}, outputs: {embedding: v}}
  public: {inputs: {n: "int64[2]"}, outputs: {n: n}}
`

func TestTheDocumentHasWhatTheCallerMayUse(t *testing.T) {
	loaded, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", config), configs.Options{})
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	if err := service.Start(t.Context(), loaded); err != nil {
		t.Fatal(err)
	}
	service.Guard(func(key string) (gateway.Grant, error) {
		if key == "" {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "send a key")
		}
		return gateway.Grant{Ensembles: []string{key}}, nil
	})
	router := rest.New(service)
	openapi.AddRoutes(router, service)
	const pair = `{"items":{"maximum":9223372036854775807,"minimum":-9223372036854775808,"type":"integer"},` +
		`"maxItems":2,"minItems":2,"type":"array"}`
	for key, want := range map[string]map[string]bool{
		"*":      {`"/predict"`: true, `"/predict/secret"`: true, `"/v1/embeddings"`: true, `"/rerank"`: false},
		"public": {`"/predict/public"`: true, pair: true, "secret": false, `"/predict"`: false, `"/v1/embeddings"`: false},
		"other":  {`"/v2/health/ready"`: true, "/predict": false, "/v2/models": false},
		"":       {"send a key": true, "paths": false},
	} {
		req := httptest.NewRequest(http.MethodGet, "/openapi.json", nil)
		reply := httptest.NewRecorder()
		req.Header.Set("Authorization", "Bearer "+key)
		router.ServeHTTP(reply, req)
		for part, present := range want {
			if strings.Contains(reply.Body.String(), part) != present {
				t.Errorf("with the key %q, the presence of %s should be %t", key, part, present)
			}
		}
	}
}
