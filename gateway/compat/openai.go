package compat

import (
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

func failAsOpenAI(c *gin.Context, err error) {
	kind := "invalid_request_error"
	code := dag.CodeOf(err).String()
	switch dag.CodeOf(err) {
	case dag.NotFound:
		code = "model_not_found"
	case dag.Unauthenticated:
		code = "invalid_api_key"
	case dag.Overloaded:
		kind = "rate_limit_error"
		code = "rate_limit_exceeded"
	case dag.Internal, dag.Unavailable, dag.Timeout:
		kind = "server_error"
	}
	send(c, web.Status(c, err), gin.H{"error": gin.H{"message": err.Error(), "type": kind, "param": nil, "code": code}})
}

func (d door) openAIModel(name string) gin.H {
	return gin.H{"id": name, "object": "model", "created": d.service.Changes().Since.Unix(), "owned_by": "tutti"}
}

func (d door) listModels(c *gin.Context) error {
	config, grant, err := catalog.Visit(d.service, web.Caller("openai", c))
	if err != nil {
		return err
	}
	var models []gin.H
	for _, e := range catalog.Usable(config, grant) {
		models = append(models, d.openAIModel(e.Name))
	}
	send(c, http.StatusOK, gin.H{"object": "list", "data": models})
	return nil
}

type embeddingRequest struct {
	Model      string         `json:"model"`
	Input      jsontext.Value `json:"input"`
	Format     string         `json:"encoding_format"`
	Dimensions *int           `json:"dimensions"`
	User       string         `json:"user"`
}

func (r *embeddingRequest) read(body []byte, maxRows int) ([]string, error) {
	switch err := decode(body, r, json.RejectUnknownMembers(true)); {
	case err != nil:
		return nil, err
	case !slices.Contains([]string{"", "float", "base64"}, r.Format):
		return nil, invalidf(`encoding_format must be "float" or "base64"`)
	case r.Dimensions != nil && *r.Dimensions < 1:
		return nil, invalidf("dimensions must be 1 or more")
	case r.Input.Kind() == '"':
		r.Input = slices.Concat([]byte("["), r.Input, []byte("]"))
	case r.Input.Kind() != '[':
		return nil, invalidf("input must be a string or a list of strings")
	}
	if t, err := tensorjson.Guess(r.Input); err == nil && t.DType == tensor.Int64 {
		return nil, invalidf("input has token ids, which mean something else to each model: send texts (in LangChain, set check_embedding_ctx_length=False)")
	}
	return texts("input", r.Input, maxRows)
}

func embed(c *gin.Context, lease gateway.Lease, body []byte) error {
	var request embeddingRequest
	inputs, err := request.read(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	ports, err := choose(&lease, request.Model, catalog.AsEmbedder, catalog.EmbedderNeeds)
	if err != nil {
		return err
	}
	plan := lease.Plan
	req := dag.Request{Rows: dag.NewRows(len(inputs), len(plan.Inputs())), Outputs: wanted(plan, ports.Vector), Caller: dag.Caller{Tokens: new(atomic.Int64)}}
	for i, text := range inputs {
		req.Rows[i].Values[ports.Text] = catalog.Text(plan.Inputs()[ports.Text], text)
	}
	rows, err := run(c, lease, &req)
	if err != nil {
		return err
	}
	reply := []byte(`{"object":"list","data":[`)
	for i, row := range rows {
		vector, err := request.vector(row.Values[ports.Vector])
		if err != nil {
			return fmt.Errorf("row %d: output %q: %w", i, plan.Outputs()[ports.Vector].Name, err)
		}
		reply = fmt.Appendf(comma(reply, i), `{"object":"embedding","index":%d,"embedding":`, i)
		if request.Format == "base64" {
			reply = append(base64.StdEncoding.AppendEncode(append(reply, '"'), vector.Raw()), '"')
		} else {
			reply = tensorjson.Append(reply, vector)
		}
		reply = append(reply, '}')
	}
	reply = tensorjson.AppendString(append(reply, `],"model":`...), plan.Name())
	web.Send(c, http.StatusOK, fmt.Appendf(reply, `,"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, req.Caller.Tokens.Load()), true)
	return nil
}

// vector returns an output as fp32. One that is shortened gets the length 1, as OpenAI's do.
func (r *embeddingRequest) vector(value tensor.Tensor) (none tensor.Tensor, _ error) {
	if value.Absent() || value.Rank() == 0 || value.Dim(value.Rank()-1) != value.Len() {
		return none, fmt.Errorf("expected one vector, but got %s", value)
	}
	vector := value.Float32s()
	switch {
	case slices.ContainsFunc(vector, func(f float32) bool { return !finite(float64(f)) }):
		return none, errNotFinite
	case r.Dimensions == nil || *r.Dimensions == len(vector):
		return tensor.Vector(vector), nil
	case *r.Dimensions > len(vector):
		return none, invalidf("dimensions is %d, but the model gives %d", *r.Dimensions, len(vector))
	}
	vector = slices.Clone(vector[:*r.Dimensions])
	squares := 0.0
	for _, f := range vector {
		squares += float64(f) * float64(f)
	}
	for i := 0; i < len(vector) && squares > 0; i++ {
		vector[i] = float32(float64(vector[i]) / math.Sqrt(squares))
	}
	return tensor.Vector(vector), nil
}

var errNotFinite = dag.Errorf(dag.Internal, "the model gave NaN or an infinity, which this format cannot carry")

func finite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

func comma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}
