package access

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tutti-gateway/tutti/gateway"
)

// policy is one reading of the access file, ready to check credentials against. It does not change.
type policy struct {
	// keys are found by their digest, so the time of a look-up says nothing about them.
	keys      map[[sha256.Size]byte]gateway.Grant
	anonymous *gateway.Grant // nil if callers need a credential
	jwt       *jwtConfig     // nil if tokens are not accepted
	keySet    *keySet        // set if jwt is

	localLimiter *localLimiter
	redisLimiter *redisLimiter // nil if rate limits are not shared
	// callersShare is the file's callers_share.
	callersShare bool
}

// newPolicy builds the policy of a file in the folder dir. It takes over those connections of the old policy that the
// file has not changed.
func newPolicy(file *accessFile, dir string, limiter *localLimiter, old *policy) (*policy, error) {
	p := &policy{
		keys:         map[[sha256.Size]byte]gateway.Grant{},
		jwt:          file.JWT,
		localLimiter: limiter,
		callersShare: file.CallersShare,
	}
	if err := p.connect(file, dir, old); err != nil {
		p.closeExcept(old)
		return nil, err
	}
	for _, key := range file.Keys {
		p.keys[key.digest] = p.newGrant("key:"+key.Name, key.allowance)
	}
	if file.Anonymous != nil {
		p.anonymous = new(p.newGrant("anonymous", *file.Anonymous))
	}
	return p, nil
}

func (p *policy) connect(file *accessFile, dir string, old *policy) (err error) {
	p.redisLimiter, err = openRedisLimiter(file.Redis, dir, old.redisLimiter)
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	if file.JWT != nil {
		p.keySet, err = openKeySet(file.JWT.KeySet, dir, old.keySet)
		if err != nil {
			return fmt.Errorf("jwt: key_set: %w", err)
		}
	}
	return nil
}

// closeExcept closes the policy's connections, except those that another policy uses too.
func (p *policy) closeExcept(other *policy) {
	if p.redisLimiter != nil && p.redisLimiter != other.redisLimiter {
		_ = p.redisLimiter.client.Close() // nothing waits to be written
	}
	if p.keySet != nil && p.keySet != other.keySet {
		p.keySet.stop()
	}
}

// priorityCaps has no entry for "high", which caps nothing.
var priorityCaps = map[string]*gateway.Priority{"low": new(gateway.Low), "normal": new(gateway.Normal)}

func (p *policy) newGrant(name string, allowed allowance) gateway.Grant {
	grant := gateway.Grant{
		Name:      name,
		Ensembles: allowed.Ensembles,
		Priority:  priorityCaps[allowed.Priority],
		Shares:    p.callersShare,
	}
	for _, right := range allowed.Rights {
		grant.Rights = append(grant.Rights, gateway.Right(right))
	}
	if allowed.Rate > 0 {
		limit := rateLimit{caller: name, perSecond: allowed.Rate, burst: allowed.burst()}
		grant.Spend = func() time.Duration { return p.spend(limit) }
	}
	return grant
}

// spend counts a request against a rate limit, as gateway.Grant.Spend does. The process's own limiter is asked first,
// which keeps a flood away from Redis, and is the only limit while Redis is down.
func (p *policy) spend(limit rateLimit) time.Duration {
	wait := p.localLimiter.spend(limit)
	if wait > 0 || p.redisLimiter == nil {
		return wait
	}
	return p.redisLimiter.spend(limit)
}
