// Package steps has Konduit's steps. Each maps a record to a record, by calling tutti's own kinds or their libraries.
//
// A field that a config leaves out has the default that Konduit documents, and a section that it leaves out is off.
//
// Start with Table, which lists the steps, and perRecord in step.go, which most of them are. A step that runs a model
// or a script goes through adapter. The fields of the configs are part of cache keys, with their order and embedding.
package steps

import (
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Step is one of Konduit's types of step.
type Step struct {
	// Kind has the name that `tutti config` takes. Its config's keys are spelt as in Konduit's JSON.
	dag.Kind
	// Type is the @type of a config file.
	Type string
	// Template has the fields that `tutti config` writes after @type, as a JSON object in their order.
	Template string
	// Snake says that YAML has the template's outer keys in snake_case. All others stay as in JSON.
	Snake bool
}

const (
	conversionTemplate = `{"height":100,"width":100,"dataType":"FLOAT","includeMinibatchDim":true,"aspectRatioHandling":"CENTER_CROP",` +
		`"format":"CHANNELS_FIRST","channelLayout":"RGB","normalization":{"type":"SCALE"},"listHandling":"NONE"}`
	cornersTemplate = `[{"coords":[0.0,0.0]},{"coords":[1.0,0.0]},{"coords":[0.0,1.0]},{"coords":[1.0,1.0]}]`
	modelTemplate   = `{"modelUri":"<path_to_model>","inputNames":["1","2"],"outputNames":["11","22"]}`
)

const tensorFlowTemplate = `{"inputNames":["1","2"],"outputNames":["11","22"],"modelUri":"<path_to_model>"}`

// Table returns all of Konduit's steps. A step that runs a model finds tutti's kind for it in kinds.
func Table(kinds []dag.Kind) []Step {
	native := []Step{{
		Kind: kind("image_to_ndarray", "Turns images into arrays.", newToArray),
		Type: "IMAGE_TO_NDARRAY",
		Template: `{"config":` + conversionTemplate + `,"keys":["key1","key2"],"outputNames":["output1","output2"],` +
			`"keepOtherValues":true,"metadata":false,"metadataKey":"@ImageToNDArrayStepMetadata"}`,
	}, {
		Kind:     kind("onnx", "Runs an ONNX model.", func() dag.Config { return &onnxConfig{Batch: true, kinds: kinds} }),
		Type:     "ONNX",
		Template: modelTemplate,
	}, {
		Kind:  kind("classifier_output", "Adds the best class of an array of scores.", newClassifier),
		Type:  "CLASSIFIER_OUTPUT",
		Snake: true,
		Template: `{"inputName":"inputName (optional)","returnLabel":true,"returnIndex":true,"returnProb":true,"labelName":"label",` +
			`"indexName":"index","probName":"prob","labels":["0","1","2","3","4","5","6","7","8","9"],"allProbabilities":false}`,
	}, {
		Kind:     kind("logging", "Logs a record's keys or values.", newLogging),
		Type:     "LOGGING",
		Template: `{"logLevel":"INFO","log":"KEYS_AND_VALUES"}`,
	}, {
		Kind:     kind("ssd_to_bounding_box", "Turns an SSD detector's arrays into boxes.", newSSD),
		Type:     "SSD_TO_BBOX",
		Snake:    true,
		Template: `{"keepOtherValues":true,"threshold":0.5,"outputName":"bounding_boxes"}`,
	}, {
		Kind:  kind("extract_bounding_box", "Cuts boxes out of an image.", newExtract),
		Type:  "EXTRACT_BOUNDING_BOX",
		Snake: true,
		Template: `{"imageName":"image7","bboxName":"box2","outputName":"image8","keepOtherFields":true,"aspectRatio":1.33,` +
			`"resizeH":10,"resizeW":10,"imageToNDArrayConfig":` + conversionTemplate + `}`,
	}, {
		Kind:  kind("crop_grid", "Cuts out the cells of a grid whose corners the record has.", newCropGrid),
		Type:  "CROP_GRID",
		Snake: true,
		Template: `{"imageName":"image1","pointsName":"topLeft,topRight,bottomLeft,bottomRight","gridX":10,"gridY":10,` +
			`"coordsArePixels":true,"boundingBoxName":"box","outputCoordinates":false,"keepOtherFields":false,` +
			`"aspectRatio":1.33,"outputName":"crops"}`,
	}, {
		Kind:  kind("crop_fixed_grid", "Cuts out the cells of a grid whose corners the config has.", newCropFixedGrid),
		Type:  "CROP_FIXED_GRID",
		Snake: true,
		Template: `{"imageName":"image2","points":` + cornersTemplate + `,"gridX":10,"gridY":10,"coordsArePixels":false,` +
			`"boundingBoxName":"box","outputCoordinates":false,"keepOtherFields":false,"aspectRatio":1.33,"outputName":"crop"}`,
	}, {
		Kind:  kind("draw_bounding_box", "Outlines boxes on an image.", newDrawBoxes),
		Type:  "DRAW_BOUNDING_BOX",
		Snake: true,
		Template: `{"imageName":"image3","bboxName":"box","drawLabel":false,"drawProbability":false,"classColors":{},"color":"blue",` +
			`"lineThickness":1,"scale":"NONE","resizeH":10,"resizeW":10,"imageToNDArrayConfig":` + conversionTemplate +
			`,"drawCropRegion":false,"cropRegionColor":"red"}`,
	}, {
		Kind:  kind("draw_grid", "Draws a grid whose corners the record has.", newDrawGrid),
		Type:  "DRAW_GRID",
		Snake: true,
		Template: `{"imageName":"image1","pointsName":"topLeft,topRight,bottomLeft,bottomRight","gridX":10,"gridY":10,` +
			`"coordsArePixels":true,"borderColor":"blue","gridColor":"red","borderThickness":1,"gridThickness":1}`,
	}, {
		Kind:  kind("draw_fixed_grid", "Draws a grid whose corners the config has.", newDrawFixedGrid),
		Type:  "DRAW_FIXED_GRID",
		Snake: true,
		Template: `{"imageName":"image4","points":` + cornersTemplate + `,"gridX":10,"gridY":10,"coordsArePixels":false,` +
			`"borderColor":"blue","gridColor":"red","borderThickness":1,"gridThickness":1}`,
	}, {
		Kind:  kind("draw_segmentation", "Paints each pixel in the colour of its class.", newSegmentation),
		Type:  "DRAW_SEGMENTATION",
		Snake: true,
		Template: `{"classColors":["red","blue"],"segmentArray":"[]","image":"image5","outputName":"image6","opacity":0.5,` +
			`"backgroundClass":1,"imageToNDArrayConfig":` + conversionTemplate + `}`,
	}, {
		Kind:     kind("show_image", "Shows the latest image in the console.", newShow),
		Type:     "SHOW_IMAGE",
		Template: `{"imageName":"image","displayName":"image","width":1280,"height":720,"allowMultiple":false}`,
	}, {
		Kind:     kind("video_frame_capture", "Gives the next frame of a video file.", newVideo),
		Type:     "VIDEO_CAPTURE",
		Template: `{"filePath":"<video_file_path>","outputKey":"image","loop":true}`,
	}, {
		Kind:     kind("camera_frame_capture", "Gives the latest frame of a camera.", newCamera),
		Type:     "FRAME_CAPTURE",
		Template: `{"camera":0,"width":640,"height":480,"outputKey":"image"}`,
	}}
	return append(native, frameworkSteps(kinds)...)
}

// frameworkSteps returns the steps that run in a worker process.
func frameworkSteps(kinds []dag.Kind) []Step {
	saved := savedModel{Instances: 1, kinds: kinds}
	onPython := pythonModel{savedModel: saved}
	onJVM := jvmModel{savedModel: saved}
	return []Step{{
		Kind:     kind("python", "Runs a Python script.", func() dag.Config { return &pythonConfig{Instances: 1} }),
		Type:     "PYTHON",
		Template: `{}`,
	}, {
		Kind: kind("tensorflow", "Runs a TensorFlow model.", func() dag.Config {
			return &tensorFlowConfig{pythonModel: onPython}
		}),
		Type:     "TENSORFLOW",
		Template: tensorFlowTemplate,
		Snake:    true,
	}, {
		Kind: kind("nd4jtensorflow", "Runs a frozen TensorFlow graph.", func() dag.Config {
			return &tensorFlowConfig{pythonModel: onPython, feedsAll: true}
		}),
		Type:     "ND4JTENSORFLOW",
		Template: tensorFlowTemplate,
		Snake:    true,
	}, {
		Kind:     kind("keras", "Runs a Keras model.", func() dag.Config { return &kerasConfig{pythonModel: onPython} }),
		Type:     "KERAS",
		Template: modelTemplate,
	}, {
		Kind:     kind("dl4j", "Runs a Deeplearning4j model.", func() dag.Config { return &dl4jConfig{jvmModel: onJVM} }),
		Type:     "DEEPLEARNING4J",
		Template: modelTemplate,
	}, {
		Kind:     kind("samediff", "Runs a SameDiff graph.", func() dag.Config { return &sameDiffConfig{jvmModel: onJVM} }),
		Type:     "SAMEDIFF",
		Template: `{"modelUri":"<path_to_model>","outputNames":["11","22"]}`,
	}}
}

func kind(name, doc string, config func() dag.Config) dag.Kind {
	return dag.Kind{Name: name, Doc: doc, New: config}
}

// Named finds a step by the name that `tutti config` takes, in any letter case.
func Named(table []Step, name string) (Step, bool) {
	name = strings.ToLower(name)
	if name == "crop_fixed_grip" { // as Konduit's guide spells it
		name = "crop_fixed_grid"
	}
	at := slices.IndexFunc(table, func(s Step) bool { return s.Name == name })
	if at < 0 {
		return Step{}, false
	}
	return table[at], true
}
