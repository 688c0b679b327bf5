package fetch

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Nothing is dialled here.
func TestMetadataAddressesAreRefusedInEveryForm(t *testing.T) {
	check := func(ip string) error { return CheckAddress(netip.AddrPortFrom(netip.MustParseAddr(ip), 80)) }
	for _, ip := range []string{
		"169.254.169.254", "169.254.170.2", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "fe80::1", "fe80::1%eth0",
		"fd00:ec2::254", "FD00:EC2:0::254%eth0", "100.100.100.200", "::ffff:168.63.129.16", "224.0.0.1",
	} {
		require.ErrorIs(t, check(ip), ErrForbiddenAddress, ip)
	}
	for _, ip := range []string{"127.0.0.1", "::1", "10.0.0.1", "169.253.255.255", "169.255.0.0", "192.0.2.1", "2001:db8::1", "64:ff9b::c000:201"} {
		require.NoError(t, check(ip), ip)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func redirect(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", r.FormValue("to"))
	w.WriteHeader(http.StatusFound)
}

func get(t *testing.T, transport *http.Transport, url string) (string, error) {
	defer transport.CloseIdleConnections()
	response, err := Get(t.Context(), transport, url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestTheDialledAddressIsChecked(t *testing.T) {
	var calls atomic.Int32
	barred, open := serve(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) }), serve(t, redirect)
	port := netip.MustParseAddrPort(barred.Listener.Addr().String()).Port()
	transport := NewTransport(func(address netip.AddrPort) error {
		if address.Port() == port {
			return ErrForbiddenAddress
		}
		return nil
	})
	for _, url := range []string{barred.URL, fmt.Sprint("http://localhost:", port), open.URL + "?to=" + barred.URL} {
		_, err := get(t, transport, url)
		require.ErrorIs(t, err, ErrForbiddenAddress, url)
	}
	require.Zero(t, calls.Load())
}

func TestRedirectsAndErrorsGiveNoSecretAway(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "heard:", r.Referer(), r.Header.Get("Authorization"))
	})
	plain, secure := serve(t, redirect), httptest.NewTLSServer(http.HandlerFunc(redirect))
	defer secure.Close()
	loop := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/?hunter2", http.StatusFound) })
	transport := NewTransport(CheckAddress)
	transport.TLSClientConfig = secure.Client().Transport.(*http.Transport).TLSClientConfig
	via := func(server *httptest.Server, to string) string {
		return strings.Replace(server.URL, "//", "//ada:hunter2@", 1) + "/?key=hunter2&to=" + url.QueryEscape(to)
	}
	body, err := get(t, transport, via(plain, echo.URL))
	require.NoError(t, err)
	require.Equal(t, "heard:", body)

	for want, url := range map[string]string{
		`from https to "http"`: via(secure, echo.URL),
		`from http to "file"`:  via(plain, "file://"+t.TempDir()),
		"malformed URL":        via(plain, echo.URL+"/%zz?hunter2"),
		"more than 5":          loop.URL,
	} {
		_, err := get(t, transport, url)
		require.ErrorIs(t, err, ErrRedirect)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
