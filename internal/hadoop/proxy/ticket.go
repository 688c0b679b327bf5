package proxy

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
)

// ticketLifetime lets a page that refreshes itself stay open for a shift. A link that is followed later gets a new ticket.
const ticketLifetime = 12 * time.Hour

// ticket holds the viewer's own credentials, so that each request is judged afresh, revocations and ACLs included.
type ticket struct {
	Viewer    adapter.Credentials `json:"-"`
	Token     string              `json:"t,omitempty"`
	User      string              `json:"u,omitempty"`
	ProxyFor  string              `json:"f,omitempty"`
	Page      string              `json:"p"`
	ExpiresAt int64               `json:"e"`
}

// tickets seals with a key that only this process has, so a ticket can pass for nothing else, a cookie least of all.
type tickets struct{ cipher.AEAD }

func newTickets() (*tickets, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &tickets{aead}, err
}

// scope ties a ticket to one application and to the viewer's address. A page can read its own address, and people
// pass addresses on: from another machine, the ticket opens nothing.
func scope(v *visit) []byte {
	host, _, _ := net.SplitHostPort(v.r.RemoteAddr)
	return []byte(v.app.String() + " " + host)
}

// digest ties a ticket to the tracking URL, or a master could turn its own page's scripts on another port of its node.
func digest(attempt *api.Attempt) string {
	sum := sha256.Sum256([]byte(attempt.GetTrackingUrl()))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func (t *tickets) issue(v *visit, viewer adapter.Credentials, attempt *api.Attempt) string {
	content, _ := json.Marshal(ticket{Token: viewer.Token, User: viewer.User, ProxyFor: viewer.ProxyFor, // Strings and a number cannot fail.
		Page: digest(attempt), ExpiresAt: time.Now().Add(ticketLifetime).Unix()})
	return base64.RawURLEncoding.EncodeToString(t.Seal(nil, nil, content, scope(v)))
}

func (t *tickets) open(v *visit) (held ticket, good bool) {
	content, err := base64.RawURLEncoding.DecodeString(v.ticket)
	if err == nil {
		content, err = t.Open(nil, nil, content, scope(v))
	}
	if err == nil {
		err = json.Unmarshal(content, &held)
	}
	held.Viewer = adapter.Credentials{Token: held.Token, User: held.User, ProxyFor: held.ProxyFor, Remote: v.r.RemoteAddr}
	return held, err == nil && time.Now().Unix() < held.ExpiresAt
}
