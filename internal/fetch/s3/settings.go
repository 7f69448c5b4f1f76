package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

// offlineVariable overrides, for buckets, the variables that keep tutti from asking the hub.
const offlineVariable = "TUTTI_S3_OFFLINE"

// credentialsWait limits the wait for a token service, or for a profile's credential_process.
const credentialsWait = time.Minute

// offlineSetting returns the variable that forbids asking a bucket, or "".
func offlineSetting() string {
	for _, name := range []string{offlineVariable, "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"} {
		switch value := strings.ToUpper(os.Getenv(name)); {
		case slices.Contains([]string{"1", "ON", "YES", "TRUE"}, value):
			return name
		case value != "":
			return ""
		}
	}
	return ""
}

// settings are what the AWS_* variables and the profile say.
type settings struct {
	endpoint        string // empty for AWS itself
	region          string
	fips, dualStack bool
	http            aws.HTTPClient

	provider aws.CredentialsProvider
	mu       sync.Mutex
	// anonymous says that there are no credentials. It is kept, since the search for an instance role takes seconds.
	anonymous bool
	signed    bool // there have been credentials
}

// loadSettings reads the variables and files. It makes no request.
func loadSettings(ctx context.Context) (*settings, error) {
	loaded, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %s", err.Error()) // not wrapped: a missing file is no missing key
	}
	s := &settings{
		endpoint: strings.TrimRight(configuredEndpoint(ctx, loaded), "/"),
		region:   loaded.Region,
		http:     loaded.HTTPClient,
		provider: loaded.Credentials,
	}
	for _, source := range slices.Backward(loaded.ConfigSources) { // the first that has a setting decides
		if options, ok := source.(endpointSource); ok {
			if state, found, _ := options.GetUseFIPSEndpoint(ctx); found {
				s.fips = state == aws.FIPSEndpointStateEnabled
			}
			if state, found, _ := options.GetUseDualStackEndpoint(ctx); found {
				s.dualStack = state == aws.DualStackEndpointStateEnabled
			}
		}
	}
	return s, nil
}

// An endpointSource is the environment or a profile. Its methods return no errors.
type endpointSource interface {
	GetIgnoreConfiguredEndpoints(context.Context) (ignore, found bool, _ error)
	GetServiceBaseEndpoint(ctx context.Context, service string) (_ string, found bool, _ error)
	GetUseFIPSEndpoint(context.Context) (_ aws.FIPSEndpointState, found bool, _ error)
	GetUseDualStackEndpoint(context.Context) (_ aws.DualStackEndpointState, found bool, _ error)
}

// configuredEndpoint returns the first of AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, the profile's endpoint for S3, and its
// endpoint for all services.
func configuredEndpoint(ctx context.Context, loaded aws.Config) string {
	var (
		ignored  bool
		ofS3Only string
	)
	for _, source := range slices.Backward(loaded.ConfigSources) {
		if options, ok := source.(endpointSource); ok {
			if ignore, found, _ := options.GetIgnoreConfiguredEndpoints(ctx); found {
				ignored = ignore
			}
			endpoint, _, _ := options.GetServiceBaseEndpoint(ctx, "S3")
			ofS3Only = cmp.Or(endpoint, ofS3Only)
		}
	}
	if ignored {
		return ""
	}
	return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), ofS3Only, aws.ToString(loaded.BaseEndpoint))
}

// checkEndpoint refuses what is not the URL of a server. It does not quote the URL, which may hold a password.
func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || !slices.Contains([]string{"http", "https"}, u.Scheme) {
		return errors.New("the endpoint of S3 must be http://HOST[:PORT] or https://HOST[:PORT], with no credentials: see AWS_ENDPOINT_URL")
	}
	return nil
}

// hostLabel matches a region, and the name of a bucket that AWS's certificates cover as part of a host's name.
var hostLabel = regexp.MustCompile(`^[a-z0-9-]+$`)

// address returns the URL of a bucket, which ends in a slash. A server other than AWS takes the bucket in the path.
func (s *settings) address(bucket bucketName, region string) string {
	if bucket.endpoint != "" {
		return bucket.endpoint + "/" + bucket.name + "/"
	}
	host := "s3"
	if s.fips {
		host += "-fips"
	}
	if s.dualStack {
		host += ".dualstack"
	}
	host += "." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		host += ".cn"
	}
	if hostLabel.MatchString(bucket.name) {
		return "https://" + bucket.name + "." + host + "/"
	}
	return "https://" + host + "/" + bucket.name + "/"
}

// credentials returns the current credentials, which the library renews. They have no keys if there are none to be found.
func (s *settings) credentials(ctx context.Context) (aws.Credentials, error) {
	if s.isAnonymous() {
		return aws.Credentials{}, nil
	}
	limited, cancel := context.WithTimeout(ctx, credentialsWait)
	defer cancel()
	found, err := s.provider.Retrieve(limited)
	if ctx.Err() != nil {
		return found, ctx.Err()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.signed = s.signed || err == nil
	isLastResort := aws.IsCredentialsProvider(s.provider, (*ec2rolecreds.Provider)(nil))
	s.anonymous = isLastResort && !s.signed
	if err == nil || s.anonymous {
		return found, nil
	}
	return found, explainCredentials(err)
}

func (s *settings) isAnonymous() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.anonymous
}

// explainCredentials returns why getting credentials has failed. It leaves out what a program or a server has said,
// which may hold a secret.
func explainCredentials(err error) error {
	reason := err.Error()
	outage := errors.Is(err, context.DeadlineExceeded)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		reason = "the profile's credential_process failed, or printed none"
	} else if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		reason = "the server answered " + printable(refusal.ErrorCode())
		outage = refusal.ErrorFault() == smithy.FaultServer
	} else if failure, ok := errors.AsType[*net.OpError](err); ok {
		reason = failure.Error()
		outage = true
	}
	reason = "getting AWS credentials: " + reason
	if outage {
		return download.LastingOutage(reason)
	}
	return errors.New(reason)
}
