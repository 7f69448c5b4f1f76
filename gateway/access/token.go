package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const (
	maxTokenBytes = 16 << 10
	clockSkew     = 30 * time.Second
	fetchTimeout  = 3 * time.Second
	// refreshEvery drops a key that the issuer has withdrawn. A token with an unknown key causes a fetch sooner, but
	// at most once in refreshAtMost.
	refreshEvery, refreshAtMost = 10 * time.Minute, 10 * time.Second
)

// methods leaves out HMAC, with which a public key could be passed off as a shared secret.
var methods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// keySet is an issuer's public keys, from a file or a URL.
type keySet struct {
	keyfunc.Keyfunc
	path, url string
	stop      context.CancelFunc
}

func openKeySet(source, dir string, old *keySet) (*keySet, error) {
	if !strings.Contains(source, "://") {
		path := beside(dir, source)
		data, err := textfile.Read(path, maxFileSize)
		if err != nil {
			return nil, err
		}
		keys, err := keyfunc.NewJWKSetJSON(data)
		if err != nil {
			return nil, fmt.Errorf("%s is no JSON Web Key Set: %w", path, err)
		}
		return &keySet{Keyfunc: keys, path: path, stop: func() {}}, nil
	}
	if old != nil && old.url == source {
		return old, nil
	}
	ctx, stop := context.WithCancel(context.Background())
	keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{source}, keyfunc.Override{
		HTTPTimeout: fetchTimeout, RateLimitWaitMax: fetchTimeout,
		RefreshInterval: refreshEvery, RefreshUnknownKID: rate.NewLimiter(rate.Every(refreshAtMost), 1),
	})
	if err != nil {
		stop()
		return nil, err
	}
	return &keySet{Keyfunc: keys, url: source, stop: stop}, nil
}

func (p *policy) checkToken(token string) (gateway.Grant, error) {
	if len(token) > maxTokenBytes {
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the token is longer than the limit of %d bytes", maxTokenBytes)
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, p.keySet.Keyfunc.Keyfunc, jwt.WithValidMethods(methods), jwt.WithLeeway(clockSkew),
		jwt.WithIssuer(p.tokens.Issuer), jwt.WithAudience(p.tokens.Audience), jwt.WithExpirationRequired())
	if err != nil {
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the token %s", why(err))
	}
	allowed := p.tokens.allowance
	if name := p.tokens.EnsemblesClaim; name != "" {
		allowed.Ensembles = narrow(allowed.Ensembles, listed(claims[name]))
	}
	if name := p.tokens.RightsClaim; name != "" {
		allowed.Rights = slices.DeleteFunc(listed(claims[name]), func(right string) bool { return !slices.Contains(allowed.Rights, right) })
	}
	subject, _ := claims["sub"].(string)
	grant := p.grant("jwt:"+subject, allowed)
	grant.Owner = p.ownerOf(subject, token)
	return grant, nil
}

// ownerOf names the issuer too, since gateways that share a Redis may trust different ones.
// A token with no subject could be anybody's, so it shares with no other token.
func (p *policy) ownerOf(subject, token string) string {
	if subject == "" {
		return fmt.Sprintf("jwt:%x", sha256.Sum256([]byte(token)))
	}
	return fmt.Sprintf("jwt:%q:%s", p.tokens.Issuer, subject)
}

// why leaves out the library's words, which may have the address of the key set.
func why(err error) string {
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return "is malformed"
	case errors.Is(err, jwt.ErrTokenExpired):
		return "has expired"
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return "is not valid yet"
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return "has another issuer"
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return "has another audience"
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return "lacks a valid exp, iss or aud"
	default:
		return "is not signed by a key of the issuer"
	}
}

// listed reads a claim that is a list, or words with spaces between them as OAuth's scope is.
func listed(claim any) (names []string) {
	if words, ok := claim.(string); ok {
		return strings.Fields(words)
	}
	items, _ := claim.([]any)
	for _, item := range items {
		if name, ok := item.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// narrow returns the ensembles that both the file and a token allow.
func narrow(most, claimed []string) []string {
	switch {
	case slices.Contains(most, gateway.AllEnsembles):
		return claimed
	case slices.Contains(claimed, gateway.AllEnsembles):
		return most
	default:
		return slices.DeleteFunc(claimed, func(name string) bool { return !slices.Contains(most, name) })
	}
}
