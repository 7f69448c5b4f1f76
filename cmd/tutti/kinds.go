package main

import (
	"github.com/tutti-gateway/tutti/backends/generate"
	"github.com/tutti-gateway/tutti/backends/modules"
	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/static"
	"github.com/tutti-gateway/tutti/backends/transformer"
	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/postprocess/boxes"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/postprocess/nearest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/postprocess/rank"
	"github.com/tutti-gateway/tutti/postprocess/spans"
	"github.com/tutti-gateway/tutti/postprocess/sparse"
	"github.com/tutti-gateway/tutti/postprocess/zeroshot"
	"github.com/tutti-gateway/tutti/preprocess/images"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/preprocess/tfexample"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
	"github.com/tutti-gateway/tutti/preprocess/values"
)

// kinds is the one list of the kinds of step, in the order of the reference.
func kinds(rt *onnx.Runtime) []dag.Kind {
	return []dag.Kind{
		// Before a model.
		text.TemplateKind,
		text.CleanKind,
		text.RegexKind,
		zeroshot.HypothesesKind,
		tfexample.Kind,
		tfexample.DecodeKind,
		tokenize.Kind,
		tokenize.WindowsKind,
		images.DecodeKind,
		images.ResizeKind,
		images.CropKind,
		images.LetterboxKind,
		images.NormalizeKind,
		images.EncodeKind,

		// Models.
		onnx.Kind(rt),
		triton.Kind(onnx.Kind(rt)),
		transformer.Kind(rt),
		generate.Kind(rt),
		static.Kind,
		static.TokenWeightsKind,
		worker.Kind,
		worker.TensorFlowKind,
		worker.JVMKind,

		// After a model.
		pool.Kind,
		sparse.Kind,
		modules.Kind(rt),
		classify.Kind,
		zeroshot.EntailmentKind,
		nearest.Kind,
		spans.EntitiesKind,
		spans.AnswerKind,
		rank.SimilarityKind,
		rank.TopKKind,
		tokenize.DetokenizeKind,
		boxes.SSDKind,
		boxes.YOLOKind,
		boxes.CutKind,
		boxes.CutCellsKind,
		boxes.DrawKind,
		boxes.DrawCellsKind,
		boxes.DrawMaskKind,

		// Arrays and values.
		arrays.CastKind,
		arrays.ReshapeKind,
		arrays.SliceKind,
		arrays.TakeKind,
		arrays.ConcatKind,
		arrays.ExprKind,
		values.ConstantKind,
		values.LookupKind,
		values.JSONKind,
		values.ToJSONKind,

		// Control flow.
		dag.EnsembleKind,
		pieces.SplitKind,
		pieces.GatherKind,
	}
}
