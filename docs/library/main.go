// Command library is a gateway with a kind and a route of its own: go run ./docs/library docs/library/config.yaml
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/tensor"
)

// shout is the config of a kind. Its tags drive decoding and checking.
type shout struct {
	Marks int `key:"marks" min:"0" max:"9" doc:"How many exclamation marks to add."`
}

func (c *shout) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	step := dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		out.Values[0] = tensor.Scalar(strings.ToUpper(tensor.Values[string](in.Values[0])[0]) + strings.Repeat("!", c.Marks))
		return nil
	})
	return dag.Signature{Inputs: ports, Outputs: ports, Open: step.Open}, nil
}

var kinds = []dag.Kind{
	{Name: "shout", Doc: "Makes a text louder.", New: func() dag.Config { return &shout{Marks: 1} }},
	text.TemplateKind,
}

// greet goes through the service, so its access rules, limits and metrics hold.
func greet(service *gateway.Service, w http.ResponseWriter, r *http.Request) error {
	lease, err := service.Admit(gateway.OverHTTP("greet", w, r), "greeting")
	if err != nil {
		return err
	}
	defer lease.Release()
	row := dag.Row{Values: []tensor.Tensor{tensor.Scalar(strings.ToValidUTF8(r.PathValue("name"), "?"))}}
	rows, err := lease.Run(r.Context(), &dag.Request{Rows: []dag.Row{row}})
	if err == nil {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, tensor.Values[string](rows[0].Values[0])[0])
	}
	return err
}

func serve(ctx context.Context, address, path string) error {
	config, err := configs.Load(ctx, path, configs.Options{Kinds: kinds})
	if err != nil {
		return err
	}
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	if err := service.Start(ctx, config); err != nil {
		return err
	}
	router := http.NewServeMux()
	router.Handle("/", rest.New(service))
	router.HandleFunc("GET /greet/{name}", func(w http.ResponseWriter, r *http.Request) {
		if err := greet(service, w, r); err != nil {
			http.Error(w, err.Error(), gateway.HTTPStatus(err))
		}
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Print("serving on http://", listener.Addr())
	return (&http.Server{Handler: router, ReadTimeout: time.Minute}).Serve(listener)
}

func main() {
	address := flag.String("http", "127.0.0.1:8000", "the address of the server")
	flag.Parse()
	log.Fatal(serve(context.Background(), *address, flag.Arg(0)))
}
