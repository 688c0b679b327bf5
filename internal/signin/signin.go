// Package signin lets a browser act as a user, and keeps other sites from making it do so.
//
// A browser sends a cookie to every port of its host, and a container may listen on one. So the cookie holds
// the user's token sealed, and by itself only reads. A change also needs the session's proof, which the pages
// keep in storage that belongs to the manager's port alone. The manager remembers no session.
package signin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// Path is the address of the sign-in page.
const Path = "/signin"

// Lifetime covers a week on call. A session also ends with its token, and when the cluster key is rotated.
const Lifetime = 7 * 24 * time.Hour

var encoding = base64.RawURLEncoding

// Sessions seals and opens the cookies of one manager. It is safe for concurrent use.
type Sessions struct {
	key         func() auth.Key
	invitations sync.Map // Of invitation, by its code.
}

// session is the content of a cookie.
type session struct {
	Token     string `json:"t,omitempty"`
	User      string `json:"u,omitempty"`
	ExpiresMs int64  `json:"e"`
}

// New returns the sessions that are sealed with a cluster's current key.
func New(key func() auth.Key) *Sessions { return &Sessions{key: key} }

// Begin sets the cookie for credentials that the manager has accepted, and returns the session's proof.
func (s *Sessions) Begin(w http.ResponseWriter, r *http.Request, who rpc.Credentials) (proof string, _ error) {
	begun := session{Token: who.Token, User: who.User, ExpiresMs: time.Now().Add(Lifetime).UnixMilli()}
	content, err := json.Marshal(begun)
	if err != nil {
		return "", err
	}
	sealed, err := s.key().SealCookie(content)
	if err != nil {
		return "", err
	}
	setCookie(w, r, encoding.EncodeToString(sealed), int(Lifetime.Seconds()))
	return begun.proof(), nil
}

// End makes the browser forget its cookie.
func End(w http.ResponseWriter, r *http.Request) { setCookie(w, r, "", -1) }

// Address is the sign-in page that leads back to a request's address.
func Address(r *http.Request) string { return Path + "?next=" + url.QueryEscape(r.URL.RequestURI()) }

// Identify returns a request that only reads with the credentials of its cookie, unless it has some of its own or
// another site's page made it. Any other request is returned as it is.
func (s *Sessions) Identify(r *http.Request) *http.Request {
	if found, ok := s.open(r); ok && (r.Method == http.MethodGet || r.Method == http.MethodHead) && byViewer(r) {
		return With(r, rpc.Credentials{Token: found.Token, User: found.User})
	}
	return r
}

// IdentifyChange is Identify for a form of the manager's own pages, which has sent a proof.
func (s *Sessions) IdentifyChange(r *http.Request, proof string) (*http.Request, error) {
	if err := CheckOrigin(r); err != nil {
		return r, err
	}
	found, ok := s.open(r)
	if !ok {
		return r, nil
	}
	// A name that is merely believed needs no protection from theft.
	if found.Token != "" && !hmac.Equal([]byte(proof), []byte(found.proof())) {
		return r, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
			"this browser did not prove that it is the one that signed in; allow scripts and storage for this site, sign out, and sign in again")
	}
	return With(r, rpc.Credentials{Token: found.Token, User: found.User}), nil
}

// With returns a copy of a request that has these credentials, and no others.
func With(r *http.Request, who rpc.Credentials) *http.Request {
	r = r.Clone(r.Context())
	for _, name := range []string{"Cookie", "Authorization", rpc.UserHeader, rpc.ProxyHeader} {
		r.Header.Del(name)
	}
	if who.Token != "" {
		r.Header.Set("Authorization", "Bearer "+who.Token)
	}
	if who.User != "" {
		r.Header.Set(rpc.UserHeader, who.User)
	}
	return r
}

// CheckOrigin refuses a change that a browser asks for on behalf of another origin's page, a sandboxed one included.
func CheckOrigin(r *http.Request) error {
	if new(http.CrossOriginProtection).Check(r) != nil {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "a page of another site may change nothing here; use this manager's own pages")
	}
	return nil
}

// byViewer is false for what another origin's page loads into itself. A link from anywhere may be followed.
func byViewer(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "" || site == "none" || site == "same-origin" || r.Header.Get("Sec-Fetch-Dest") == "document"
}

func (s *Sessions) open(r *http.Request) (found session, ok bool) {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil || r.Header.Get("Authorization") != "" || r.Header.Get(rpc.UserHeader) != "" {
		return found, false
	}
	content, err := encoding.DecodeString(cookie.Value)
	if err == nil {
		content, err = s.key().UnsealCookie(content)
	}
	if err == nil {
		err = json.Unmarshal(content, &found)
	}
	return found, err == nil && time.Now().UnixMilli() < found.ExpiresMs
}

// proof cannot be worked out from the cookie, in which the token is sealed.
func (s session) proof() string {
	mac := hmac.New(sha256.New, []byte(s.Token))
	mac.Write([]byte("proof"))
	return encoding.EncodeToString(mac.Sum(nil))
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"})
}

// cookieName keeps two clusters on one host from signing each other out.
func cookieName(r *http.Request) string {
	if _, port, err := net.SplitHostPort(r.Host); err == nil {
		return "clew-" + port
	}
	return "clew"
}
