package signin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

const (
	site  = "http://manager.test:8088"
	token = "clew1.secret"
)

type browser struct {
	*Sessions
	current auth.Key
	cookie  *http.Cookie
	proof   string
}

func signedIn(t *testing.T) *browser {
	b, recorder := &browser{current: auth.NewKey()}, httptest.NewRecorder()
	b.Sessions = New(func() auth.Key { return b.current })
	proof, err := b.Begin(recorder, httptest.NewRequest(http.MethodPost, site+Path, nil), rpc.Credentials{Token: token})
	require.NoError(t, err)
	b.proof = proof
	b.cookie, err = http.ParseSetCookie(recorder.Header().Get("Set-Cookie"))
	require.NoError(t, err)
	return b
}

func (b *browser) request(method string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, site+"/cluster", nil)
	r.AddCookie(b.cookie)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func (b *browser) reads(method string, headers ...string) string {
	return rpc.Bearer(b.Identify(b.request(method, headers...)).Header)
}

func TestTheCookieHidesTheTokenAndOnlyReads(t *testing.T) {
	b := signedIn(t)
	content, err := encoding.DecodeString(b.cookie.Value)
	require.NoError(t, err)
	require.NotContains(t, string(content), token)
	require.True(t, b.cookie.HttpOnly)

	require.Equal(t, token, b.reads(http.MethodGet))
	require.Equal(t, token, b.reads(http.MethodGet, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"), "a link from elsewhere")
	require.Equal(t, "own", b.reads(http.MethodGet, "Authorization", "Bearer own"))
	require.Empty(t, b.reads(http.MethodPut))
	require.Empty(t, b.reads(http.MethodGet, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script"), "a page on another port")
	require.Empty(t, b.Identify(b.request(http.MethodGet)).Cookies())
}

func TestAChangeNeedsTheProofAndTheOrigin(t *testing.T) {
	b := signedIn(t)
	r, err := b.IdentifyChange(b.request(http.MethodPost, "Origin", site), b.proof)
	require.NoError(t, err)
	require.Equal(t, token, rpc.Bearer(r.Header))
	for _, c := range []struct{ header, value, proof string }{
		{"Origin", site, ""},
		{"Origin", "null", b.proof},
		{"Origin", "http://manager.test:9000", b.proof},
		{"Sec-Fetch-Site", "same-site", b.proof},
	} {
		r, err := b.IdentifyChange(b.request(http.MethodPost, c.header, c.value), c.proof)
		require.Equal(t, api.ErrorKind_ERROR_KIND_DENIED, api.KindOf(err), c)
		require.Empty(t, rpc.Bearer(r.Header))
	}
}

func TestASessionEndsWithItsKeyOrItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rotated, cut, old := signedIn(t), signedIn(t), signedIn(t)
		rotated.current, cut.cookie.Value = auth.NewKey(), cut.cookie.Value[:8]
		require.Empty(t, rotated.reads(http.MethodGet))
		require.Empty(t, cut.reads(http.MethodGet))
		time.Sleep(Lifetime - time.Second)
		require.Equal(t, token, old.reads(http.MethodGet))
		time.Sleep(time.Second)
		require.Empty(t, old.reads(http.MethodGet))
	})
}

func TestAnInvitationExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sessions := New(auth.NewKey)
		_, code, _ := strings.Cut(sessions.Invite(rpc.Credentials{Token: token}), "code=")
		who, err := sessions.Invited(code)
		require.NoError(t, err)
		require.Equal(t, token, who.Token)
		_, err = sessions.Invited("")
		require.Error(t, err)
		time.Sleep(InvitationLifetime)
		_, err = sessions.Invited(code)
		require.ErrorContains(t, err, "no longer works")
	})
}
