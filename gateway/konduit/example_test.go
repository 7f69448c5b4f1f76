package konduit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/konduit"
	"github.com/tutti-gateway/tutti/gateway/rest"
)

var registry = konduit.Registry{
	"com.example.Scores": {
		"GET /best/{scores}": func(w http.ResponseWriter, r *http.Request, predict konduit.Predict) error {
			var first, second float64
			if read, _ := fmt.Sscanf(r.PathValue("scores"), "%g,%g", &first, &second); read != 2 {
				http.Error(w, "give two numbers", http.StatusBadRequest)
				return nil // it has been answered
			}
			answer, err := predict(r.Context(), fmt.Appendf(nil, `{"scores": [%g, %g]}`, first, second))
			if err != nil {
				return err
			}
			w.Header().Set("Content-Type", "application/json")
			_, err = w.Write(answer)
			return err
		},
	},
}

// A program of your own serves a Konduit config with its custom endpoints.
func ExampleMiddleware() {
	const text = `{"customEndpoints": ["com.example.Scores"],
		"pipeline": {"steps": [{"@type": "CLASSIFIER_OUTPUT", "labels": ["no", "yes"]}]}}`
	config, err := configs.Load(context.Background(), "", configs.Options{Text: text})
	service := gateway.New(gateway.DefaultLimits())
	if err == nil {
		err = service.Start(context.Background(), config)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()
	handler := rest.New(service, konduit.Middleware(service, config.Konduit, registry)) // for an http.Server

	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/best/0.25,0.75", nil))
	fmt.Println(reply.Code, reply.Body)
	// Output: 200 {"scores":[0.25,0.75],"prob":0.75,"index":1,"label":"yes"}
}
