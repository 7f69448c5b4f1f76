// Package access is a gate for the service, set by a file: API keys, JSON Web Tokens and rate limits.
package access

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

// Guard checks credentials against a file. It must be closed.
type Guard struct {
	path    string
	buckets *buckets
	loading sync.Mutex
	current atomic.Pointer[policy]
}

// policy is one reading of the file.
type policy struct {
	// keys are found by their digest, so the time of a look-up says nothing about them.
	keys      map[[sha256.Size]byte]gateway.Grant
	anonymous *gateway.Grant
	tokens    *tokens
	keySet    *keySet
	shared    *shared
	buckets   *buckets
	// callersShare is the file's callers_share.
	callersShare bool
}

// Open reads an access file. What is wrong in its content comes as one error of type dag.Faults.
func Open(path string) (*Guard, error) {
	g := &Guard{path: path, buckets: newBuckets()}
	g.current.Store(new(policy))
	if err := g.Reload(); err != nil {
		return nil, err
	}
	return g, nil
}

// Reload reads the file again. After an error nothing has changed. What callers have spent of their rates is kept.
func (g *Guard) Reload() error {
	g.loading.Lock()
	defer g.loading.Unlock()
	f, err := read(g.path)
	if err != nil {
		return err
	}
	old := g.current.Load()
	next := &policy{keys: map[[sha256.Size]byte]gateway.Grant{}, tokens: f.JWT, buckets: g.buckets, callersShare: f.CallersShare}
	if err := next.connect(f, filepath.Dir(g.path), old); err != nil {
		next.close(old)
		return fmt.Errorf("%s: %w", g.path, err)
	}
	for _, k := range f.Keys {
		next.keys[k.digest] = next.grant("key:"+k.Name, k.allowance)
	}
	if f.Anonymous != nil {
		next.anonymous = new(next.grant("anonymous", *f.Anonymous))
	}
	g.current.Store(next)
	old.close(next)
	return nil
}

func (p *policy) connect(f *file, dir string, old *policy) (err error) {
	p.shared, err = openShared(f.Redis, dir, old.shared)
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	if f.JWT != nil {
		p.keySet, err = openKeySet(f.JWT.KeySet, dir, old.keySet)
		if err != nil {
			return fmt.Errorf("jwt: key_set: %w", err)
		}
	}
	return nil
}

// close ends what the other policy does not use too.
func (p *policy) close(other *policy) {
	if p.shared != nil && p.shared != other.shared {
		_ = p.shared.client.Close() // nothing waits to be written
	}
	if p.keySet != nil && p.keySet != other.keySet {
		p.keySet.stop()
	}
}

// Close ends the connections to Redis and to the key set.
func (g *Guard) Close() {
	g.loading.Lock()
	defer g.loading.Unlock()
	g.current.Load().close(new(policy))
}

// Sources returns the paths in which a change calls for a Reload.
func (g *Guard) Sources() []string {
	if set := g.current.Load().keySet; set != nil && set.path != "" {
		return []string{g.path, set.path}
	}
	return []string{g.path}
}

// Check is a gateway.Gate.
func (g *Guard) Check(credential string) (gateway.Grant, error) {
	p := g.current.Load()
	if credential == "" {
		if p.anonymous == nil {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "this server needs a key or a token, as Authorization: Bearer KEY")
		}
		return *p.anonymous, nil
	}
	if tooShort(credential) { // the file cannot tell that a digest is that of a short key
		return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the key is too short: expected at least %d characters", MinKeyLength)
	}
	if grant, known := p.keys[sha256.Sum256([]byte(credential))]; known {
		return grant, nil
	}
	if p.tokens != nil && strings.Count(credential, ".") == 2 {
		return p.checkToken(credential)
	}
	return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "the key is not known")
}

var priorities = map[string]*gateway.Priority{"low": new(gateway.Low), "normal": new(gateway.Normal)}

func (p *policy) grant(name string, a allowance) gateway.Grant {
	grant := gateway.Grant{Name: name, Ensembles: a.Ensembles, Priority: priorities[a.Priority], Shares: p.callersShare}
	for _, right := range a.Rights {
		grant.Rights = append(grant.Rights, gateway.Right(right))
	}
	if a.Rate > 0 {
		b := bucket{name, a.Rate, a.burst()}
		grant.Spend = func() time.Duration { return p.buckets.spend(b, p.shared) }
	}
	return grant
}

func beside(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
