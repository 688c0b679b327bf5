// Package webgate does what Hadoop's web filters do before a route: it finds out who a request claims to be,
// and where the leader is. The REST routes and the proxy share it.
package webgate

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
)

const (
	// UserParameter names the caller under simple authentication.
	UserParameter = "user.name"
	// ProxyParameter names the user for whom the caller acts.
	ProxyParameter = "doAs"

	cookieName    = "hadoop.auth"
	anonymousUser = "dr.who"
)

// Claim is who a request says that it comes from. Nothing has checked it.
type Claim struct {
	adapter.Credentials
	// inQuery is set if the name came as UserParameter, for which Hadoop hands out a cookie.
	inQuery bool
}

// ClaimOf takes the first of: clew's own headers, the name in the query, Hadoop's cookie, and the anonymous
// user. A manager believes a name only under simple authentication.
func ClaimOf(r *http.Request, anonymous config.Anonymous) Claim {
	claim, query := Claim{Credentials: adapter.CredentialsOf(r)}, r.URL.Query()
	claim.ProxyFor = cmp.Or(claim.ProxyFor, query.Get(ProxyParameter))
	if claim.Token != "" || claim.User != "" {
		return claim
	}
	claim.User, claim.inQuery = cmp.Or(query.Get(UserParameter), nameInCookie(r)), query.Get(UserParameter) != ""
	if claim.User == "" && !anonymous.Refused {
		claim.User = cmp.Or(anonymous.User, anonymousUser)
	}
	return claim
}

// Check refuses a claim to be nobody, which is what an anonymous request makes where those are refused.
func (c Claim) Check() error {
	if c.Token == "" && c.User == "" {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"Authentication required: send the header Authorization: Bearer TOKEN or, under simple authentication, add ?%s=NAME", UserParameter)
	}
	return nil
}

// Remember sets Hadoop's cookie for a name that was believed. It has no signature, since any name is believed.
func (c Claim) Remember(w http.ResponseWriter, r *http.Request) {
	if name := url.QueryEscape(c.User); c.inQuery {
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: "u=" + name + "&p=" + name + "&t=simple", Quoted: true,
			Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil})
	}
}

func nameInCookie(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	fields, _ := url.ParseQuery(cookie.Value) // What can be read of it is enough.
	return fields.Get("u")
}

// Admit authenticates a claim at a manager. Only users are let in.
func Admit(ctx context.Context, manager *adapter.Manager, claim Claim) (_ context.Context, user string, leave func(), _ error) {
	if !manager.SimpleAuth && claim.Token == "" {
		return nil, "", nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"Authentication required: send the header Authorization: Bearer TOKEN, with a token from `clew token`")
	}
	if err := claim.Check(); err != nil {
		return nil, "", nil, err
	}
	ctx, caller, leave, err := manager.Admit(ctx, claim.Credentials)
	if err == nil && caller.Kind != api.TokenKind_TOKEN_KIND_USER {
		leave()
		err = api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "this route needs a user's token, from `clew token --user`")
	}
	return ctx, caller.Name, leave, err
}

// Base returns the daemon's URL as the caller knows it.
func Base(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// ToLeader answers a request that a standby cannot serve, and reports whether it knew of a leader.
func ToLeader(ctx context.Context, manager *adapter.Manager, w http.ResponseWriter, pathAndQuery string) bool {
	state, _ := adapter.Call(ctx, manager.Admin.GetServiceState, &api.GetServiceStateRequest{})
	if state.GetActive() || state.GetLeaderUrl() == "" {
		return false
	}
	w.Header().Set("Location", strings.TrimSuffix(state.GetLeaderUrl(), "/")+pathAndQuery)
	http.Error(w, "This is standby RM. The redirect url is: "+pathAndQuery, http.StatusTemporaryRedirect)
	return true
}
