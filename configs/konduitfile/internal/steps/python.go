package steps

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/step/needs"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// scriptModel is the Python model that runs a step's script.
//
//go:embed script/model.py
var scriptModel string

const maxScript = 16 << 20

// pythonConfig is the step PYTHON.
type pythonConfig struct {
	Script    script `key:"pythonConfig,required" doc:"The script, its variables and its environment."`
	Instances int    `key:"instances" min:"1" max:"256" doc:"The number of processes, each with its own variables."`
}

type script struct {
	Code       string            `key:"pythonCode" doc:"What runs for each record."`
	CodePath   string            `key:"pythonCodePath" file:"true" doc:"A file that stands for pythonCode."`
	Import     string            `key:"importCode" doc:"What runs once, at the start."`
	ImportPath string            `key:"importCodePath" file:"true" doc:"A file that stands for importCode."`
	Inputs     dag.Map[variable] `key:"ioInputs" doc:"The keys that a record may have. Each becomes a variable."`
	Outputs    dag.Map[variable] `key:"ioOutputs" doc:"The variables that make the result."`
	pythonEnvironment

	PythonInputs    json.RawMessage `key:"pythonInputs" doc:"Not used."`
	PythonOutputs   json.RawMessage `key:"pythonOutputs" doc:"Not used."`
	ExtraInputs     json.RawMessage `key:"extraInputs" doc:"Not used."`
	ReturnAllInputs bool            `key:"returnAllInputs" doc:"Not used."`
	SetupAndRun     bool            `key:"setupAndRun" doc:"Not used."`
	PathResolution  string          `key:"pythonPathResolution" doc:"Not used."`
	JobSuffix       string          `key:"jobSuffix" doc:"Not used."`
	UseGIL          bool            `key:"useGil" doc:"Not used."`
}

type variable struct {
	Name       string `key:"name" doc:"Not used."`
	PythonType string `key:"pythonType" enum:"bool,int,float,str,bytes,list,dict,numpy.ndarray" doc:"Its type in Python."`
	Type       string `key:"type" enum:"NONE,BOOLEAN,INT64,DOUBLE,STRING,BYTES,BYTEBUFFER,IMAGE,NDARRAY,BOUNDING_BOX,POINT,DATA,LIST" doc:"Its type in a record."`
	Items      string `key:"secondaryType" enum:"NONE,BOOLEAN,INT64,DOUBLE,STRING,BYTES,BYTEBUFFER,IMAGE,NDARRAY,BOUNDING_BOX,POINT,DATA,LIST" doc:"The type of a list's items."`
}

// recordTypes has the type in a record for each Python type that has only one.
var recordTypes = map[string]string{
	"bool":          "BOOLEAN",
	"int":           "INT64",
	"float":         "DOUBLE",
	"str":           "STRING",
	"list":          "LIST",
	"numpy.ndarray": "NDARRAY",
}

// plainType returns the name that a record has for a declared type.
func plainType(name string) string {
	switch name {
	case "NONE":
		return ""
	case "BYTEBUFFER":
		return "BYTES"
	}
	return name
}

// types returns what the variable is in a record and, for a list, what its items are. Either is empty if unknown.
func (v variable) types() (own, items string) {
	v.Type = plainType(v.Type)
	v.Items = plainType(v.Items)
	switch {
	case v.PythonType == "bytes" && (v.Type == "IMAGE" || v.Items == "IMAGE"):
		return "IMAGE", ""
	case v.PythonType == "bytes" && v.Type != "STRING":
		return "BYTES", ""
	case v.PythonType == "dict" && v.Type != "POINT" && v.Type != "BOUNDING_BOX" && v.Type != "DATA":
		return "", ""
	}
	return cmp.Or(recordTypes[v.PythonType], v.Type), v.Items
}

// snippet is some code, with the name that it has in a stack trace.
type snippet struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// readSnippet returns the code that a key has as text or, failing that, the file that the key with Path after it names.
func readSnippet(ctx context.Context, site *dag.Site, key, text, path string) (snippet, error) {
	if text != "" || path == "" {
		return snippet{Name: key, Text: text}, nil
	}
	path, err := locate(ctx, site, key+"Path", path)
	if err != nil {
		return snippet{}, err
	}
	code, err := readScriptFile(ctx, site, path)
	if err != nil {
		return snippet{}, dag.KeyErrorf(key+"Path", "%w", err)
	}
	return code, nil
}

func readScriptFile(ctx context.Context, site *dag.Site, ref string) (snippet, error) {
	path, err := site.Path(ctx, ref)
	if err != nil {
		return snippet{}, err
	}
	data, err := textfile.Read(path, maxScript)
	if err != nil {
		return snippet{}, err
	}
	if !utf8.Valid(data) {
		return snippet{}, fmt.Errorf("%s is not UTF-8: save it as that", path)
	}
	return snippet{Name: path, Text: string(data)}, nil
}

// settings returns the JSON that script/model.py reads from its parameter "script".
func (s *script) settings(ctx context.Context, site *dag.Site) ([]byte, error) {
	code, codeErr := readSnippet(ctx, site, "pythonCode", s.Code, s.CodePath)
	imports, importErr := readSnippet(ctx, site, "importCode", s.Import, s.ImportPath)
	errs := []error{codeErr, importErr}
	if s.Code == "" && s.CodePath == "" {
		errs = append(errs, dag.KeyErrorf("pythonConfig", "there is no script: give pythonCode or pythonCodePath"))
	}

	inputs := []string{}
	for _, in := range s.Inputs {
		inputs = append(inputs, in.Key)
	}
	outputs := [][3]string{} // each is a name, a type, and the type of a list's items
	for _, out := range s.Outputs {
		own, items := out.Value.types()
		outputs = append(outputs, [3]string{out.Key, own, items})
		switch {
		case own == "" && out.Value.PythonType == "dict":
			errs = append(errs, dag.KeyErrorf("ioOutputs", "%q is a dict, so its type must be POINT, BOUNDING_BOX or DATA", out.Key))
		case own == "":
			errs = append(errs, dag.KeyErrorf("ioOutputs", "%q needs a pythonType", out.Key))
		case own == "LIST" && items == "":
			errs = append(errs, dag.KeyErrorf("ioOutputs", "%q is a list, so it needs the type of its items as secondaryType", out.Key))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	before, after := s.libraries(ctx, site)
	return json.Marshal(map[string]any{
		"code":    code,
		"imports": imports,
		"inputs":  inputs,
		"outputs": outputs,
		"before":  before,
		"after":   after,
	})
}

func (c *pythonConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	settings, settingsErr := c.Script.settings(ctx, site)
	interpreter, interpreterErr := c.Script.interpreter()
	if dag.CodeOf(interpreterErr) == dag.Unavailable { // a check only warns of this, so doctor must be told
		needs.Note(ctx, needs.Program{
			Name:  "Python",
			Which: interpreterErr.Error(),
			Try:   func(context.Context) (string, error) { return "", interpreterErr },
		})
	}
	if err := errors.Join(settingsErr, interpreterErr); err != nil {
		return dag.Signature{}, err
	}

	variables := []dag.Port{{Name: "variables", Type: tensor.TypeOf(tensor.Bytes, tensor.Variable)}}
	model := &worker.Model{
		Source:  scriptModel,
		Inputs:  variables,
		Outputs: variables,
		Whole:   true,
		Options: worker.Options{Interpreter: interpreter},
		Config: &pb.ModelConfig{
			Name:          site.Name,
			InstanceGroup: []*pb.ModelInstanceGroup{{Count: int32(c.Instances)}},
			Input:         []*pb.ModelInput{{Name: "variables"}},
			Output:        []*pb.ModelOutput{{Name: "variables"}},
			Parameters:    map[string]*pb.ModelParameter{"script": {StringValue: string(settings)}},
		},
	}
	return adapter{
		config: model,
		feed: func(ctx context.Context, in record.Record, _ []dag.Port) ([]tensor.Tensor, error) {
			packed, err := packVariables(ctx, in, c.Script.Inputs)
			return []tensor.Tensor{packed}, err
		},
		collect: func(values []tensor.Tensor, _ []dag.Port) (record.Record, error) { return unpackVariables(values[0]) },
	}.check(ctx, site)
}
