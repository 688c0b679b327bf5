package auth

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
)

// Guard judges the tokens that are shown to a manager, by what its log has committed about keys and
// revocations. It is safe for concurrent use.
type Guard struct {
	// OnChange, if set before the first Update, hears of each change before Update returns.
	OnChange func()

	ring  *Keyring
	first Key
	rules atomic.Pointer[rules]

	mu   sync.Mutex
	open map[*openCall]bool
}

// rules is an api.Access, indexed.
type rules struct {
	access *api.Access
	// live are the keys that are not retired, oldest first, and liveIDs their ids.
	live    Keys
	liveIDs []string
	// When each was revoked.
	tokens, users, hosts map[string]int64
	lastRevokedMs        int64
}

// Bearer is the holder of a good token.
type Bearer struct {
	Claims *api.Claims
	// KeyID names the key that signed it.
	KeyID string
	token string
}

type openCall struct {
	bearer Bearer
	end    func(error)
}

// NewGuard returns the guard of a log that began with a key, and has had no change of access.
func NewGuard(ring *Keyring, first Key) *Guard {
	g := &Guard{ring: ring, first: first, open: map[*openCall]bool{}}
	g.rules.Store(&rules{live: Keys{first}, liveIDs: []string{first.ID()}})
	return g
}

// Keyring returns all of the manager's keys.
func (g *Guard) Keyring() *Keyring { return g.ring }

// First returns the key that the log began with.
func (g *Guard) First() Key { return g.first }

// Current returns the key that signs and seals.
func (g *Guard) Current() Key { return g.rules.Load().live.Newest() }

// ForNode returns keys whose token a node accepts, whichever of them it holds.
func (g *Guard) ForNode(nodeID string) Keys { return g.rules.Load().live.ForNode(nodeID) }

// ForMaster returns keys whose pass an attempt's master accepts, whichever of them it was given.
func (g *Guard) ForMaster(attemptID string) (keys Keys) {
	for _, key := range g.rules.Load().live {
		keys = append(keys, key.ForMaster(attemptID))
	}
	return keys
}

// Issue returns a token of the current key that no revocation so far covers.
func (g *Guard) Issue(claims *api.Claims) string {
	r := g.rules.Load()
	return r.live.Newest().Issue(claims, time.UnixMilli(max(time.Now().UnixMilli(), r.lastRevokedMs+1)))
}

// Update takes a committed state, unless it has a newer one, and ends the calls whose tokens are no
// longer good. It fails if the key file lacks a key.
func (g *Guard) Update(access *api.Access) error {
	changed, err := g.update(access)
	if changed && g.OnChange != nil {
		g.OnChange()
	}
	return err
}

func (g *Guard) update(access *api.Access) (changed bool, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if access.GetVersion() <= g.rules.Load().access.GetVersion() {
		return false, nil
	}
	next, err := g.index(access)
	if err != nil {
		return false, err
	}
	g.rules.Store(next)
	for call := range g.open {
		if err := next.judge(call.bearer); err != nil {
			g.endLocked(call, err)
		}
	}
	return true, nil
}

func (g *Guard) index(access *api.Access) (*rules, error) {
	r := &rules{access: access, tokens: map[string]int64{}, users: map[string]int64{}, hosts: map[string]int64{}}
	if len(access.GetKeys()) == 0 {
		r.live, r.liveIDs = Keys{g.first}, []string{g.first.ID()}
	}
	for _, logged := range access.GetKeys() {
		key, err := g.ring.Require(logged.GetId())
		if err != nil {
			return nil, err
		}
		if logged.GetRetiredMs() == 0 {
			r.live, r.liveIDs = append(r.live, key), append(r.liveIDs, logged.GetId())
		}
	}
	for _, revocation := range access.GetRevocations() {
		switch which := revocation.GetTokens().GetWhich().(type) {
		case *api.TokenSet_TokenId:
			r.tokens[which.TokenId] = revocation.GetTimeMs()
		case *api.TokenSet_User:
			r.users[which.User] = revocation.GetTimeMs()
		case *api.TokenSet_Host:
			r.hosts[which.Host] = revocation.GetTimeMs()
		}
		r.lastRevokedMs = max(r.lastRevokedMs, revocation.GetTimeMs())
	}
	return r, nil
}

// Verify returns the holder of a token that a live key signed, and that is neither expired nor revoked.
func (g *Guard) Verify(token string, now time.Time) (Bearer, error) {
	r := g.rules.Load()
	for i, key := range slices.Backward(r.live) {
		if !key.signed(token) {
			continue
		}
		claims, err := unexpiredClaims(token, now)
		bearer := Bearer{Claims: claims, KeyID: r.liveIDs[i], token: token}
		if err == nil {
			err = r.judge(bearer)
		}
		if err != nil {
			return Bearer{}, err
		}
		return bearer, nil
	}
	// Only a few are tried for the sake of the message, since anybody can make the manager do this.
	retired := r.access.GetKeys()[:max(0, len(r.access.GetKeys())-len(r.live))]
	for _, logged := range retired[max(0, len(retired)-explainedKeys):] {
		if g.ring.Find(logged.GetId()).signed(token) {
			return Bearer{}, errRetired(logged.GetId())
		}
	}
	return Bearer{}, errForeign()
}

const explainedKeys = 4

func errRetired(keyID string) error {
	return refusal("the token is from key %s, which has been retired; ask an administrator for a new one", keyID)
}

func (r *rules) judge(bearer Bearer) error {
	if !slices.Contains(r.liveIDs, bearer.KeyID) {
		return errRetired(bearer.KeyID)
	}
	var atMs int64
	var revoked bool
	switch claims := bearer.Claims; claims.GetKind() {
	case api.TokenKind_TOKEN_KIND_USER:
		atMs, revoked = r.users[claims.GetSubject()]
	case api.TokenKind_TOKEN_KIND_NODE:
		atMs, revoked = r.hosts[claims.GetSubject()]
	}
	if revoked = revoked && bearer.Claims.GetIssuedMs() <= atMs; !revoked && len(r.tokens) > 0 {
		atMs, revoked = r.tokens[TokenID(bearer.token)]
	}
	if revoked {
		return refusal("the token was revoked at %s; ask an administrator for a new one", utc(atMs))
	}
	return nil
}

// Watch calls end, at most once and never after stop has returned, when a token expires, is revoked or
// loses its key. End must not block.
func (g *Guard) Watch(bearer Bearer, end func(error)) (stop func()) {
	call := &openCall{bearer, end}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[call] = true
	if err := g.rules.Load().judge(bearer); err != nil { // They may have changed since Verify.
		g.endLocked(call, err)
	}
	var expiry *time.Timer
	if expiresMs := bearer.Claims.GetExpiresMs(); expiresMs != 0 {
		expiry = time.AfterFunc(time.Until(time.UnixMilli(expiresMs)), func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.endLocked(call, errExpired(bearer.Claims))
		})
	}
	return func() {
		if expiry != nil {
			expiry.Stop()
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, call)
	}
}

func (g *Guard) endLocked(call *openCall, why error) {
	if g.open[call] {
		delete(g.open, call)
		call.end(why)
	}
}
