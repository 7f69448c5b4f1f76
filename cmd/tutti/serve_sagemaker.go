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

// applySageMaker follows the variables of a SageMaker endpoint, which starts an image with the one argument serve.
// Flags go first. It heeds only variables that endpoints have, since a notebook has others and must stay on loopback.
func applySageMaker(flags *pflag.FlagSet, s *settings, args []string) []string {
	port := os.Getenv("SAGEMAKER_BIND_TO_PORT")
	if port == "" && os.Getenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME") == "" {
		return args
	}
	if !flags.Changed("http") && !flags.Changed("http-port") {
		host := "0.0.0.0"
		if flags.Changed("http-address") {
			host = hostOf(s.http)
		}
		s.http = net.JoinHostPort(host, cmp.Or(port, "8080"))
	}
	// The containers of a pipeline share a network, and only HTTP reaches them.
	if !flags.Changed("grpc") && !flags.Changed("grpc-port") && !flags.Changed("grpc-address") {
		s.grpc = ""
	}
	for _, path := range []string{filepath.Join(sageMakerModel, "tutti.yaml"), sageMakerModel} {
		if _, err := os.Stat(path); err == nil && len(args) == 0 {
			return []string{path}
		}
	}
	return args
}
