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

// failAsOpenAI answers an error in the form that OpenAI's clients read.
func failAsOpenAI(c *gin.Context, err error) {
	errorType := "invalid_request_error"
	code := dag.CodeOf(err).String()
	switch dag.CodeOf(err) {
	case dag.NotFound:
		code = "model_not_found"
	case dag.Unauthenticated:
		code = "invalid_api_key"
	case dag.Overloaded:
		errorType = "rate_limit_error"
		code = "rate_limit_exceeded"
	case dag.Internal, dag.Unavailable, dag.Timeout:
		errorType = "server_error"
	}
	details := gin.H{"message": err.Error(), "type": errorType, "param": nil, "code": code}
	sendJSON(c, web.Status(c, err), gin.H{"error": details})
}

func (h handler) openAIModel(name string) gin.H {
	return gin.H{"id": name, "object": "model", "created": h.service.Changes().Since.Unix(), "owned_by": "tutti"}
}

// listModels handles GET /v1/models.
func (h handler) listModels(c *gin.Context) error {
	config, grant, err := catalog.Visit(h.service, web.Caller("openai", c))
	if err != nil {
		return err
	}
	var models []gin.H
	for _, e := range catalog.Usable(config, grant) {
		models = append(models, h.openAIModel(e.Name))
	}
	sendJSON(c, http.StatusOK, gin.H{"object": "list", "data": models})
	return nil
}

type embeddingRequest struct {
	Model      string         `json:"model"`
	Input      jsontext.Value `json:"input"`
	Format     string         `json:"encoding_format"`
	Dimensions *int           `json:"dimensions"`
	User       string         `json:"user"`
}

// decode fills the request from a body, and returns its texts.
func (r *embeddingRequest) decode(body []byte, maxRows int) ([]string, error) {
	if err := decodeObject(body, r, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "float", "base64"}, r.Format) {
		return nil, invalidf(`encoding_format must be "float" or "base64"`)
	}
	if r.Dimensions != nil && *r.Dimensions < 1 {
		return nil, invalidf("dimensions must be 1 or more")
	}

	list := r.Input
	if list.Kind() == '"' {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	if list.Kind() != '[' {
		return nil, invalidf("input must be a string or a list of strings")
	}
	if guessed, err := tensorjson.Guess(list); err == nil && guessed.DType == tensor.Int64 {
		return nil, invalidf("input has token ids, which mean something else to each model: " +
			"send texts (in LangChain, set check_embedding_ctx_length=False)")
	}
	return decodeTexts("input", list, maxRows)
}

// embed handles POST /v1/embeddings.
func embed(c *gin.Context, lease gateway.Lease, body []byte) error {
	var request embeddingRequest
	texts, err := request.decode(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	ports, err := chooseForTask(&lease, request.Model, catalog.AsEmbedder, catalog.EmbedderNeeds)
	if err != nil {
		return err
	}

	plan := lease.Plan
	req := dag.Request{
		Rows:    dag.NewRows(len(texts), len(plan.Inputs())),
		Outputs: onlyOutputs(plan, ports.Vector),
		Caller:  dag.Caller{Tokens: new(atomic.Int64)},
	}
	for i, text := range texts {
		req.Rows[i].Values[ports.Text] = catalog.TextValue(plan.Inputs()[ports.Text], text)
	}
	rows, err := run(c, lease, &req)
	if err != nil {
		return err
	}

	reply := []byte(`{"object":"list","data":[`)
	for i, row := range rows {
		vector, err := toEmbedding(row.Values[ports.Vector], request.Dimensions)
		if err != nil {
			return fmt.Errorf("row %d: output %q: %w", i, plan.Outputs()[ports.Vector].Name, err)
		}
		reply = appendEmbedding(appendSeparator(reply, i), i, vector, request.Format)
	}
	reply = append(reply, `],"model":`...)
	reply = tensorjson.AppendString(reply, plan.Name())
	reply = fmt.Appendf(reply, `,"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, req.Caller.Tokens.Load())
	web.Send(c, http.StatusOK, reply, true)
	return nil
}

func appendEmbedding(dst []byte, index int, vector tensor.Tensor, format string) []byte {
	dst = fmt.Appendf(dst, `{"object":"embedding","index":%d,"embedding":`, index)
	if format == "base64" {
		dst = append(dst, '"')
		dst = base64.StdEncoding.AppendEncode(dst, vector.Raw())
		dst = append(dst, '"')
	} else {
		dst = tensorjson.Append(dst, vector)
	}
	return append(dst, '}')
}

// toEmbedding returns an output as a vector of fp32. If dimensions asks for fewer than it has, the vector is cut and
// normalized again, as OpenAI's are.
func toEmbedding(output tensor.Tensor, dimensions *int) (tensor.Tensor, error) {
	if output.Absent() || output.Rank() == 0 || output.Dim(output.Rank()-1) != output.Len() {
		return tensor.Tensor{}, fmt.Errorf("expected one vector, but got %s", output)
	}
	vector := output.Float32s()
	switch {
	case slices.ContainsFunc(vector, notFinite):
		return tensor.Tensor{}, errNotFinite
	case dimensions == nil || *dimensions == len(vector):
		return tensor.Vector(vector), nil
	case *dimensions > len(vector):
		return tensor.Tensor{}, invalidf("dimensions is %d, but the model gives %d", *dimensions, len(vector))
	default:
		return tensor.Vector(normalized(vector[:*dimensions])), nil
	}
}

// normalized returns a copy of a vector, scaled to the length 1 unless it is all zeros.
func normalized(vector []float32) []float32 {
	squares := 0.0
	for _, f := range vector {
		squares += float64(f) * float64(f)
	}
	scaled := slices.Clone(vector)
	if squares > 0 {
		for i, f := range vector {
			scaled[i] = float32(float64(f) / math.Sqrt(squares))
		}
	}
	return scaled
}
