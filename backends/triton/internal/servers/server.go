package servers

import (
	"context"
	"errors"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Triton gives a model's error and its own the same status. Its Python backend tells two cases apart by their words.
const (
	raisedPhrase      = "Failed to process the request(s) for model"
	deadProcessPhrase = "Stub process"
)

// protocol implements pool.Protocol for KServe v2.
type protocol struct{ pool *Pool }

func (p protocol) Connect(member *pool.Server) pool.Conn {
	s := &server{
		Server:       member,
		pool:         p.pool,
		isGRPC:       isGRPC(member.Address()),
		models:       map[string][]*replica{},
		loggedErrors: map[string]bool{},
	}
	options := p.pool.options.Client
	options.Dial = member.Dial
	s.client, _ = client.New(member.Address(), options) // Start has checked the address
	if p.pool.options.SharedMemory {
		s.regions = &regionPool{server: s}
	}
	return s
}

func (p protocol) ServersChanged() {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	p.pool.publish()
}

func (protocol) Classify(err error) pool.Failure {
	code := kserve.CodeOf(err)
	failure := pool.Failure{Class: classOf(code), Label: strings.ReplaceAll(code.String(), " ", "_")}
	cause, fromServer := errors.AsType[*kserve.Error](err)
	if fromServer {
		failure.NotRun = cause.NotRun || code == kserve.Denied
	}
	if failure.Class != pool.ModelError {
		return failure
	}
	if !fromServer || strings.Contains(cause.Message, deadProcessPhrase) {
		failure.Class = pool.ServerError
	} else {
		failure.Raised = strings.Contains(cause.Message, raisedPhrase)
	}
	return failure
}

func classOf(code kserve.Code) pool.Class {
	switch code {
	case kserve.Invalid, kserve.TooLarge, kserve.Unsupported:
		return pool.BadRequest
	case kserve.Internal, kserve.Unknown: // an error on a stream has no status
		return pool.ModelError
	case kserve.NotFound, kserve.NotReady:
		return pool.Missing
	case kserve.Overloaded:
		return pool.Overloaded
	case kserve.Unreachable:
		return pool.Unreachable
	case kserve.Timeout:
		return pool.Timeout
	case kserve.Canceled:
		return pool.Canceled
	default:
		return pool.ServerError
	}
}

func isGRPC(address string) bool { return strings.HasPrefix(strings.ToLower(address), "grpc") }

// server is the client of one Triton server, and what has been learned of its models. It implements pool.Conn.
type server struct {
	*pool.Server
	pool    *Pool
	isGRPC  bool
	client  *client.Client
	regions *regionPool // nil without shared memory

	// Guarded by pool.mu.
	index        []*pb.RepositoryIndexResponse_ModelIndex
	models       map[string][]*replica
	loggedErrors map[string]bool // the models that the server fails to describe, so that each is logged once
}

func serverOf(member *pool.Server) *server { return member.Conn().(*server) }

// Live asks whether the server is live. It does not ask for readiness, which Triton denies if any one model has failed.
func (s *server) Live(ctx context.Context) (bool, error) { return s.client.Live(ctx) }

func (s *server) CloseIdleConnections() { s.client.CloseIdleConnections() }

// Forget drops the server's replicas, but keeps the names of their models listed.
func (s *server) Forget() {
	s.pool.mu.Lock()
	for model := range s.models {
		s.models[model] = nil
	}
	s.pool.publish()
	s.pool.mu.Unlock()
	s.regions.retireAll()
}

func (s *server) Close() {
	s.regions.close()
	_ = s.client.Close() // nothing is left to do about a failure
}
