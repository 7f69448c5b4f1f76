package rank_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/postprocess/rank"
)

func TestSimilarity(t *testing.T) {
	for metric, want := range map[string][2]string{
		"cosine":    {"0.96", "[1, -0.8, 0]"},
		"dot":       {"24", "[50, -4, 0]"},
		"euclidean": {"1.4142135", "[5, 5.8309517, 5]"},
	} {
		steptest.Of(rank.SimilarityKind, `a: "fp32[-1]", b: "fp32[-1]"`, "metric: "+metric, "score:fp32").Run(t,
			`{"a": [3,4], "b": [4,3]}`, `{"score": `+want[0]+`}`,
			`{"a": [3,4], "b": [1]}`, "must be of one length", `{"a": [], "b": []}`, "a is empty")
		steptest.Of(rank.SimilarityKind, `a: "fp16[2]", b: "int8[-1,-1]"`, "metric: "+metric, "score:fp32[-1]").Run(t,
			`{"a": [3,4], "b": [[6,8],[0,-1],[0,0]]}`, `{"score": `+want[1]+`}`,
			`{"a": [3,4], "b": []}`, `{"score": []}`, `{"a": [3,4], "b": [[1],[2]]}`, "must be of one length")
	}
	steptest.Of(rank.SimilarityKind, `a: "fp32[1]", b: "fp32[2,1]"`, "", "score:fp32[2]").Run(t,
		`{"a": [1e-30], "b": [[1e30],["NaN"]]}`, `{"score": [1, "NaN"]}`)
}

func TestTopK(t *testing.T) {
	const scores = `{"scores": [0.2, "NaN", 0.7, 0.2, "-Infinity", 0.9]}`
	for keys, want := range map[string]string{
		"":                                 `[5,2,0,3,4,1], "scores": [0.9, 0.7, 0.2, 0.2, "-Infinity", "NaN"]`,
		"order: ascending":                 `[4,0,3,2,5,1], "scores": ["-Infinity", 0.2, 0.2, 0.7, 0.9, "NaN"]`,
		"k: 3":                             `[5,2,0], "scores": [0.9, 0.7, 0.2]`,
		"threshold: 0.7, k: 9":             `[5,2], "scores": [0.9, 0.7]`,
		"threshold: 0.2, order: ascending": `[4,0,3], "scores": ["-Infinity", 0.2, 0.2]`,
		"threshold: 1":                     `[], "scores": []`,
	} {
		steptest.Of(rank.TopKKind, `scores: "fp32[-1]"`, keys, "indexes:int64[-1] scores:fp32[-1]").Run(t,
			scores, `{"indexes": `+want+`}`, `{"scores": []}`, `{"indexes": [], "scores": []}`)
	}
	steptest.Of(rank.TopKKind, `scores: "int64[2]"`, "k: 5", "indexes:int64[2]").Run(t,
		`{"scores": [9007199254740992, 9007199254740993]}`, `{"indexes": [1,0]}`)
}

func TestTopKReordersOtherLists(t *testing.T) {
	steptest.Of(rank.TopKKind, `s: "fp32[3]", t: "string[-1]", v: {type: "int32[-1,2]", optional: true}`,
		"k: 2, inputs: {text: t, scores: s, box: v}", "text:string[2] box:int32[2,2]").Run(t,
		`{"s": [1,3,2], "t": ["a","b","c"], "v": [[1,2],[3,4],[5,6]]}`, `{"text": ["b","c"], "box": [[3,4],[5,6]]}`,
		`{"s": [1,1,1], "t": ["a","b","c"]}`, `{"text": ["a","b"], "box": null}`,
		`{"s": [1,3,2], "t": ["a"]}`, "text is string[1], and there are 3 scores")
}

func TestWrongConfigs(t *testing.T) {
	steptest.Refused(t, rank.SimilarityKind, `a: "fp32[384]", b: "fp32[-1,768]"`, "", "a is fp32[384] and b is fp32[-1,768]")
	steptest.Refused(t, rank.SimilarityKind, `a: "fp32[384]", b: fp32`, "", "expected a vector or a list of vectors")
	const inputs = `scores: "fp32[3]", one: string, two: "string[2]"`
	steptest.Refused(t, rank.TopKKind, inputs, "inputs: {a: one, b: two}", "a is string and", "b is string[2] and")
	steptest.Refused(t, rank.TopKKind, inputs, "inputs: {indexes: two}", "under another name")
	steptest.Refused(t, rank.TopKKind, inputs, "k: 0", "less than the least")
}
