package access_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache/rediscache"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/gateway/access"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const secret = "0123456789abcdef"

func open(t testing.TB, text string) *access.Guard {
	t.Helper()
	guard, err := access.Open(testenv.File(t, "access.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(guard.Close)
	return guard
}

// expect compares a grant, or the words of a refusal.
func expect(t *testing.T, guard *access.Guard, credential, want string) {
	t.Helper()
	grant, err := guard.Check(credential)
	got := fmt.Sprint(grant.Name, " ", grant.Ensembles, grant.Rights)
	if err != nil {
		got = err.Error()
		if dag.CodeOf(err) != dag.Unauthenticated {
			t.Errorf("%v has the code %s", err, dag.CodeOf(err))
		}
	}
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKeys(t *testing.T) {
	t.Setenv("KEY", secret+"\n")
	guard := open(t, fmt.Sprintf("\ufeffversion: 1\r\nanonymous: {ensembles: demo}\r\nkeys:\r\n"+
		"- {name: a, key: \"${KEY}\", ensembles: [x, y]}\r\n"+
		"- {name: b, sha256: %X, ensembles: [], rights: admin}\r\n- {name: c, sha256: %x, ensembles: x}\r\n",
		sha256.Sum256([]byte(secret+"b")), sha256.Sum256([]byte(secret[1:]))))
	expect(t, guard, secret, "key:a [x y] []")
	expect(t, guard, secret+"b", "key:b [] [admin]")
	expect(t, guard, secret[1:], "expected at least 16 characters")
	expect(t, guard, "", "anonymous [demo] []")
	expect(t, guard, secret+"0", "the key is not known")
}

func TestFaultsOfTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "nobody has access",
		"keys: [{name: a, key: " + secret + "}]": `access.yaml:2: keys: key "ensembles" is missing`,
		"keys: [{name: a, key: '', ensembles: x}]":                               "at least 16",
		"keys: [{name: a, sha256: " + secret + ", ensembles: x}]":                "64 hexadecimal",
		"keys: [&k {name: a, key: " + secret + ", ensembles: x}, *k]":            "the same key",
		"anonymous: {ensembles: x, rights: root}":                                `unknown value "root"`,
		"keys: [{name: a, key:" + secret + ", ensembles: x}]":                    `access.yaml:2: keys: unknown key "key:..."`,
		"keys: [{name: a, key: *" + secret + ", ensembles: x}]":                  "unknown anchor",
		"keys: [{name: a, key: '${A_LONG_NAME_THAT_IS_UNSET}', ensembles: x}]":   "A_LONG_NAME_THAT_IS_UNSET is not set",
		"anonymous: {ensembles: x, burst: 3}":                                    "without a rate",
		"anonymous: {ensembles: x, rate: 0}":                                     "least allowed",
		"jwt: {issuer: '', audience: a, key_set: k.json, ensembles: x}":          "must not be empty",
		"jwt: {issuer: i, audience: a, key_set: k.json, ensembles: x}":           "k.json: no such file",
		"anonymous: {ensembles: x}\nredis: 'http://:" + secret + "@127.0.0.1:1'": "redis: ",
	} {
		_, err := access.Open(testenv.File(t, "access.yaml", "version: 1\n"+text))
		dagtest.ExpectError(t, err, want)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("a secret is in %q", err)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add("version: 1\nkeys: [{name: a, key: " + secret +
		", ensembles: '*', rate: 3, burst: 2, priority: low}]\nanonymous: {ensembles: []}")
	path := filepath.Join(f.TempDir(), "access.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "://") || strings.Contains(text, `\`) || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Skip() // it might name a host
		}
		if guard, err := access.Open(path); err == nil {
			defer guard.Close()
			if _, err := guard.Check("no"); err == nil && !strings.Contains(text, "sha256") {
				t.Error("a short key was accepted")
			}
		}
	})
}

// issuer signs with a key that its name seeds.
type issuer string

func (i issuer) key() ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(i))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (i issuer) keySet() string {
	return fmt.Sprintf(`{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": %q, "x": %q}]}`, i,
		base64.RawURLEncoding.EncodeToString(i.key()[32:]))
}

func sign(method jwt.SigningMethod, kid issuer, key any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"iss": "login", "aud": []string{"other", "tutti"}, "sub": "job-7", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = string(kid)
	signed, _ := token.SignedString(key)
	return signed
}

func (i issuer) token(changes jwt.MapClaims) string {
	return sign(jwt.SigningMethodEdDSA, i, i.key(), changes)
}

func TestTokens(t *testing.T) {
	const good = issuer("good")
	guard := open(t, fmt.Sprintf(`{version: 1, jwt: {issuer: login, audience: tutti, key_set: %q,
		ensembles: [x, y], rights: debug, ensembles_claim: models, rights_claim: scope}}`, testenv.File(t, "keys.json", good.keySet())))
	for _, c := range [][2]string{
		{good.token(jwt.MapClaims{"models": []string{"y", "z"}, "scope": "openid admin debug"}), "jwt:job-7 [y] [debug]"},
		{good.token(jwt.MapClaims{"models": "*"}), "jwt:job-7 [x y] []"},
		{good.token(nil), "jwt:job-7 [] []"},
		{good.token(jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}), "has expired"},
		{good.token(jwt.MapClaims{"nbf": time.Now().Add(time.Minute * 10).Unix()}), "not valid yet"},
		{good.token(jwt.MapClaims{"exp": nil}), "lacks a valid exp"},
		{good.token(jwt.MapClaims{"aud": nil}), "lacks a valid exp"},
		{good.token(jwt.MapClaims{"iss": "else"}), "another issuer"},
		{good.token(jwt.MapClaims{"aud": "other"}), "another audience"},
		{good.token(jwt.MapClaims{"pad": strings.Repeat("x", 20_000)}), "longer than the limit"},
		{issuer("evil").token(nil), "not signed"},
		{sign(jwt.SigningMethodEdDSA, good, issuer("evil").key(), nil), "not signed"},
		{sign(jwt.SigningMethodNone, good, jwt.UnsafeAllowNoneSignatureType, nil), "not signed"},
		{sign(jwt.SigningMethodHS256, good, []byte(good.key()[32:]), nil), "not signed"},
		{"aaaaaa.bbbbbb.cccccc", "malformed"},
	} {
		expect(t, guard, c[0], c[1])
	}
}

func TestAKeySetIsFetchedAgainForANewKeyButNotForEach(t *testing.T) {
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, issuer(fmt.Sprint("key", fetches.Add(1))).keySet())
	}))
	defer server.Close()
	guard := open(t, fmt.Sprintf(`{version: 1, jwt: {issuer: login, audience: tutti, key_set: %q, ensembles: x}}`, server.URL))
	expect(t, guard, issuer("key1").token(nil), "jwt:job-7 [x]")
	expect(t, guard, issuer("key2").token(nil), "jwt:job-7 [x]")
	for range 20 {
		expect(t, guard, issuer("evil").token(nil), "not signed")
	}
	if err := guard.Reload(); err != nil || fetches.Load() > 3 {
		t.Errorf("%d fetches, %v", fetches.Load(), err)
	}
}

// allowed returns how many of some requests pass, and the wait that the last is told.
func allowed(requests int, guards ...*access.Guard) (count int, wait time.Duration) {
	for i := range requests {
		grant, _ := guards[i%len(guards)].Check(secret)
		wait = grant.Spend()
		if wait == 0 {
			count++
		}
	}
	return count, wait
}

func TestARateRefillsAndOutlivesAReload(t *testing.T) {
	guard := open(t, "{version: 1, keys: [{name: a, key: "+secret+", ensembles: x, rate: 0.5, burst: 3}]}")
	synctest.Test(t, func(t *testing.T) {
		if count, wait := allowed(10, guard); count != 3 || wait != 2*time.Second {
			t.Errorf("%d passed, and the last must wait %s", count, wait)
		}
		time.Sleep(4 * time.Second)
		err := guard.Reload()
		if count, _ := allowed(10, guard); count != 2 || err != nil {
			t.Errorf("%d passed later, %v", count, err)
		}
	})
}

func TestGatewaysShareARateUntilRedisFails(t *testing.T) {
	redis := testenv.Redis(t)
	text := fmt.Sprintf("{version: 1, redis: %q, keys: [{name: a, key: %s, ensembles: x, rate: 0.001, burst: 10}]}", redis.URL, secret)
	a := open(t, text)
	b := open(t, text)
	if count, wait := allowed(14, a, b); count != 10 || wait < 900*time.Second {
		t.Errorf("%d passed two gateways, and the last must wait %s", count, wait)
	}
	if count, _ := allowed(10, open(t, strings.Replace(text, "0.001", "100", 1))); count != 10 {
		t.Errorf("%d passed once the rate was raised", count)
	}
	redis.Freeze()
	defer redis.Thaw()
	if count, _ := allowed(100, a); count != 3 { // what is left of its own ten
		t.Errorf("%d passed with Redis frozen", count)
	}
}

func TestRatesAreSharedUnderTheCachesACL(t *testing.T) {
	redis := testenv.Redis(t, "user gateway on >pass ~tutti:* +@all -@dangerous")
	text := fmt.Sprintf("{version: 1, redis: 'redis://gateway:pass@%s', keys: [{name: a, key: %s, ensembles: x, rate: 0.001, burst: 10}]}",
		redis.Addr, secret)
	if count, _ := allowed(14, open(t, text), open(t, text)); count != 10 {
		t.Errorf("%d passed two gateways", count)
	}
	if removed, err := rediscache.Clear(t.Context(), redis.Client, ""); removed != 0 || err != nil {
		t.Errorf("clearing the cache removed %d entries, %v", removed, err)
	}
	if keys := redis.Client.Keys(t.Context(), "*rate*").Val(); !slices.Equal(keys, []string{"tutti:rate:key:a:0.001:10"}) {
		t.Errorf("Redis has the keys %q", keys)
	}
}

func TestEachSubjectOfEachIssuerIsAnOwner(t *testing.T) {
	const good = issuer("good")
	keySet := testenv.File(t, "keys.json", good.keySet())
	ownerOf := func(name string, claims jwt.MapClaims) string {
		claims["iss"] = name
		guard := open(t, fmt.Sprintf("{version: 1, jwt: {issuer: %s, audience: tutti, key_set: %q, ensembles: x}}", name, keySet))
		grant, err := guard.Check(good.token(claims))
		if err != nil {
			t.Fatal(err)
		}
		return grant.Owner
	}
	owners := []string{
		ownerOf("login", jwt.MapClaims{}),
		ownerOf("login", jwt.MapClaims{"sub": "job-8"}),
		ownerOf("other", jwt.MapClaims{}),
		ownerOf("login", jwt.MapClaims{"sub": nil, "jti": "1"}),
		ownerOf("login", jwt.MapClaims{"sub": nil, "jti": "2"}),
	}
	if renewed := ownerOf("login", jwt.MapClaims{"jti": "3"}); renewed != owners[0] {
		t.Errorf("a renewed token has the owner %q, and had %q", renewed, owners[0])
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(owners))); len(distinct) != len(owners) {
		t.Errorf("some callers share: %q", owners)
	}
}
