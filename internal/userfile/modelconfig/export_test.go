package modelconfig_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

func TestAHubModelIsDownloadedAtItsRevisionBeforeItIsExported(t *testing.T) {
	conversion := modelconfig.Conversion{
		Model:       "hf://owner/name@refs/pr/7/small",
		EncoderPath: "0_Transformer",
		Common:      modelconfig.Common{ModelType: "electra"},
		For:         modelconfig.Embedding,
	}
	const want = `
  hf download owner/name --local-dir name --revision refs/pr/7
  optimum-cli export onnx --model name/small/0_Transformer --task feature-extraction --library-name transformers ` +
		`name/small/0_Transformer/onnx
  tutti config --model name/small`
	if got := conversion.ToONNX(); !strings.HasSuffix(got, want) {
		t.Errorf("got %s\nwant at its end %s", got, want)
	}
}
