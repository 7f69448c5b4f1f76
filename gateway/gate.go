package gateway

import (
	"crypto/subtle"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Gate says what the bearer of a credential may do. The credential is empty if the caller sent none.
// A gate's error is for the caller to read, and should have the code dag.Unauthenticated.
type Gate func(credential string) (Grant, error)

var (
	// operatorGrant is for the program itself, and for the bearer of the server's own token.
	operatorGrant = Grant{Ensembles: []string{AllEnsembles}, Rights: []Right{Admin, Debug}}
	// brokerGrant is for a message whose sender a broker has let in.
	brokerGrant = Grant{Ensembles: []string{AllEnsembles}}
)

// Unguarded returns a gate that lets anyone use every ensemble, with the given rights.
func Unguarded(rights ...Right) Gate {
	grant := Grant{Ensembles: []string{AllEnsembles}, Rights: rights, Anonymous: true}
	return func(string) (Grant, error) { return grant, nil }
}

// WithToken returns a gate that gives every right to the bearer of a token, and leaves all other callers to g.
func (g Gate) WithToken(token string) Gate {
	secret := []byte(token)
	return func(credential string) (Grant, error) {
		if credential != "" && subtle.ConstantTimeCompare([]byte(credential), secret) == 1 {
			return operatorGrant, nil
		}
		return g(credential)
	}
}

// Guard sets the gate that later requests must pass. Until it is called, the service lets anyone use every ensemble,
// and gives no caller a right.
func (s *Service) Guard(gate Gate) { s.gate.Store(&gate) }

// Identify returns a caller's grant. Admit and Hold call it, and so does a route that runs nothing and takes no lease.
// A request's address gives it no right, since a proxy's requests look like those of a local program.
func (s *Service) Identify(caller Caller) (Grant, error) {
	switch caller.(type) {
	case nil:
		return operatorGrant, nil
	case brokerCaller:
		return brokerGrant, nil
	}

	credential := credentialOf(caller)
	gate := *s.gate.Load()
	grant, err := gate(credential)
	if err != nil {
		if dag.CodeOf(err) == dag.Unauthenticated {
			caller.SetHeader("Www-Authenticate", "Bearer")
		}
		return grant, err
	}

	authenticated := credential != "" && !grant.Anonymous
	overHTTP, isHTTP := caller.(*httpCaller)
	if authenticated || !isHTTP {
		return grant, nil
	}

	// Any web page may have made a browser send this request.
	if err := s.sites.Load().Check(overHTTP.request); err != nil {
		return Grant{}, err
	}
	if len(grant.Rights) > 0 && fromAnotherSite(overHTTP.request) {
		grant.Rights = nil // a site that may call the ensembles may not run the server
	}
	return grant, nil
}

// credentialOf returns the caller's bearer token, or else its API key.
func credentialOf(caller Caller) string {
	scheme, token, _ := strings.Cut(caller.Header("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = caller.Header("X-Api-Key")
	}
	return strings.TrimSpace(token)
}
