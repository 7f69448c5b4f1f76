// Package access is a gate for the service, set by a file: API keys, JSON Web Tokens and rate limits.
//
// Start at Guard.Check. file.go reads the access file, and policy.go turns it into grants.
package access

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

// Guard checks credentials against an access file. A guard must be closed.
type Guard struct {
	path string
	// limiter outlives each policy, so that a reload gives no caller a fresh rate limit.
	limiter  *localLimiter
	reloadMu sync.Mutex
	current  atomic.Pointer[policy]
}

// Open reads an access file. All that is wrong in its content comes as one error of type dag.Faults.
func Open(path string) (*Guard, error) {
	g := &Guard{path: path, limiter: newLocalLimiter()}
	g.current.Store(new(policy))
	if err := g.Reload(); err != nil {
		return nil, err
	}
	return g, nil
}

// Reload reads the file again. After an error nothing has changed. What callers have spent of their rates is kept.
func (g *Guard) Reload() error {
	g.reloadMu.Lock()
	defer g.reloadMu.Unlock()
	file, err := readFile(g.path)
	if err != nil {
		return err
	}

	old := g.current.Load()
	next, err := newPolicy(file, filepath.Dir(g.path), g.limiter, old)
	if err != nil {
		return fmt.Errorf("%s: %w", g.path, err)
	}
	g.current.Store(next)
	old.closeExcept(next)
	return nil
}

// Close ends the connections to Redis and to the key set.
func (g *Guard) Close() {
	g.reloadMu.Lock()
	defer g.reloadMu.Unlock()
	g.current.Load().closeExcept(new(policy))
}

// Sources returns the paths in which a change calls for a Reload.
func (g *Guard) Sources() []string {
	if set := g.current.Load().keySet; set != nil && set.path != "" {
		return []string{g.path, set.path}
	}
	return []string{g.path}
}

// Check returns the grant of a key or a token. It is a gateway.Gate.
func (g *Guard) Check(credential string) (gateway.Grant, error) {
	p := g.current.Load()
	if credential == "" {
		if p.anonymous == nil {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated,
				"this server needs a key or a token, as Authorization: Bearer KEY")
		}
		return *p.anonymous, nil
	}

	if tooShort(credential) { // a file that has only digests cannot refuse a short key itself
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated,
			"the key is too short: expected at least %d characters", MinKeyLength)
	}
	if grant, known := p.keys[sha256.Sum256([]byte(credential))]; known {
		return grant, nil
	}
	if p.jwt != nil && strings.Count(credential, ".") == 2 {
		return p.checkToken(credential)
	}
	return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the key is not known")
}
