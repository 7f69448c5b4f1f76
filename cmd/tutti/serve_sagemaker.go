package main

import (
	"cmp"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
)

// sageMakerModel is where SageMaker unpacks a model's archive.
const sageMakerModel = "/opt/ml/model"

// imageVariable is set in tutti's own image.
const imageVariable = "TUTTI_IMAGE"

// onSageMaker reports whether this process is an endpoint's. It heeds only variables that endpoints have, since a notebook
// has others and must stay on loopback. An endpoint may have none, and is then known by its model's folder in our image.
func onSageMaker(folder string) bool {
	if os.Getenv("SAGEMAKER_BIND_TO_PORT") != "" || os.Getenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME") != "" {
		return true
	}
	_, err := os.Stat(folder)
	return err == nil && os.Getenv(imageVariable) != ""
}

// applySageMaker gives the defaults of a SageMaker endpoint, which starts an image with the one argument serve and its model
// in a folder. Flags override these defaults. It returns the arguments with the model among them.
func applySageMaker(flags *pflag.FlagSet, s *settings, args []string, folder string) []string {
	if !onSageMaker(folder) {
		return args
	}
	if !flags.Changed("http") && !flags.Changed("http-port") {
		host := "0.0.0.0"
		if flags.Changed("http-address") {
			host = hostOf(s.http)
		}
		s.http = net.JoinHostPort(host, cmp.Or(os.Getenv("SAGEMAKER_BIND_TO_PORT"), "8080"))
	}
	// The containers of a pipeline share a network, and only HTTP reaches them.
	if !addressGiven(flags, "grpc") {
		s.grpc = ""
	}
	for _, path := range []string{filepath.Join(folder, "tutti.yaml"), folder} {
		if _, err := os.Stat(path); err == nil && len(args) == 0 {
			return []string{path}
		}
	}
	return args
}
