package konduitfile_test

import (
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

func TestTheAPINamesTheArrayTypesThatCanBeRead(t *testing.T) {
	config, err := configs.Load(t.Context(), "", configs.Options{Text: `{"steps": [{"@type": "CLASSIFIER_OUTPUT"}]}`})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = config.Close() }()
	var found any = config.Endpoints()[0].API.Schemas
	for _, key := range []string{"NDArray", "properties", "@NDArrayType", "enum"} {
		object, _ := found.(map[string]any)
		found = object[key]
	}
	if got, want := fmt.Sprint(found), fmt.Sprint(record.ElementNames()); got != want {
		t.Errorf("api.json has %s, want %s", got, want)
	}
}
