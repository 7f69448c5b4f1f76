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
	// refreshInterval is how often a key set is fetched, which drops a key that the issuer has withdrawn.
	refreshInterval = 10 * time.Minute
	// minRefreshInterval limits the earlier fetches that tokens with an unknown key cause.
	minRefreshInterval = 10 * time.Second
)

// signingMethods leaves out HMAC, with which a public key could be passed off as a shared secret.
var signingMethods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// keySet is an issuer's public keys.
type keySet struct {
	keys keyfunc.Keyfunc
	// One of path and url is set.
	path, url string
	// stop ends the refreshing from the url.
	stop context.CancelFunc
}

// openKeySet reads a key set from a file or a URL. It returns the old one if that follows the same URL.
func openKeySet(source, dir string, old *keySet) (*keySet, error) {
	if !strings.Contains(source, "://") {
		return readKeySet(resolvePath(dir, source))
	}
	if old != nil && old.url == source {
		return old, nil
	}

	ctx, stop := context.WithCancel(context.Background())
	keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{source}, keyfunc.Override{
		HTTPTimeout:       fetchTimeout,
		RateLimitWaitMax:  fetchTimeout,
		RefreshInterval:   refreshInterval,
		RefreshUnknownKID: rate.NewLimiter(rate.Every(minRefreshInterval), 1),
	})
	if err != nil {
		stop()
		return nil, err
	}
	return &keySet{keys: keys, url: source, stop: stop}, nil
}

func readKeySet(path string) (*keySet, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	keys, err := keyfunc.NewJWKSetJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%s is no JSON Web Key Set: %w", path, err)
	}
	return &keySet{keys: keys, path: path, stop: func() {}}, nil
}

// checkToken returns the grant of a JSON Web Token. Its claims may narrow what the file allows, but not widen it.
func (p *policy) checkToken(token string) (gateway.Grant, error) {
	if len(token) > maxTokenBytes {
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the token is longer than the limit of %d bytes", maxTokenBytes)
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, p.keySet.keys.Keyfunc,
		jwt.WithValidMethods(signingMethods),
		jwt.WithLeeway(clockSkew),
		jwt.WithIssuer(p.jwt.Issuer),
		jwt.WithAudience(p.jwt.Audience),
		jwt.WithExpirationRequired(),
	)
	if err != nil {
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the token %s", refusalReason(err))
	}

	allowed := p.jwt.allowance
	if claim := p.jwt.EnsemblesClaim; claim != "" {
		allowed.Ensembles = narrowEnsembles(allowed.Ensembles, claimedNames(claims[claim]))
	}
	if claim := p.jwt.RightsClaim; claim != "" {
		allowed.Rights = keepAllowed(allowed.Rights, claimedNames(claims[claim]))
	}
	subject, _ := claims["sub"].(string)
	grant := p.newGrant("jwt:"+subject, allowed)
	grant.Owner = p.ownerOf(subject, token)
	return grant, nil
}

// ownerOf returns a token's gateway.Grant.Owner, which names the issuer too, since gateways that share a Redis may
// trust different ones. A token with no subject could be anybody's, so it shares with no other token.
func (p *policy) ownerOf(subject, token string) string {
	if subject == "" {
		return fmt.Sprintf("jwt:%x", sha256.Sum256([]byte(token)))
	}
	return fmt.Sprintf("jwt:%q:%s", p.jwt.Issuer, subject)
}

// refusalReason stands in for the library's own message, which may have the address of the key set.
func refusalReason(err error) string {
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

// claimedNames reads a claim that is a list, or words with spaces between them as OAuth's scope is.
func claimedNames(claim any) (names []string) {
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

// narrowEnsembles returns the ensembles that both the file allows and a token claims.
func narrowEnsembles(allowed, claimed []string) []string {
	switch {
	case slices.Contains(allowed, gateway.AllEnsembles):
		return claimed
	case slices.Contains(claimed, gateway.AllEnsembles):
		return allowed
	default:
		return keepAllowed(allowed, claimed)
	}
}

// keepAllowed deletes from claimed the names that allowed lacks.
func keepAllowed(allowed, claimed []string) []string {
	return slices.DeleteFunc(claimed, func(name string) bool { return !slices.Contains(allowed, name) })
}
