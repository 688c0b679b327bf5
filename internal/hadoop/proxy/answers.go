package proxy

import (
	"errors"
	"fmt"
	"html"
	"net/http"

	"github.com/clew/clew/api"
)

// refusal is an error of the proxy's own.
type refusal struct {
	status  int
	message string
}

func (e refusal) Error() string { return e.message }

var statuses = map[api.ErrorKind]int{
	api.ErrorKind_ERROR_KIND_INVALID:         http.StatusBadRequest,
	api.ErrorKind_ERROR_KIND_UNAUTHENTICATED: http.StatusUnauthorized,
	api.ErrorKind_ERROR_KIND_DENIED:          http.StatusForbidden,
	api.ErrorKind_ERROR_KIND_NOT_FOUND:       http.StatusNotFound,
}

// fail answers in plain text, so that what it quotes stays text.
func fail(w http.ResponseWriter, err error) {
	status, known := statuses[api.KindOf(err)]
	if own, ok := errors.AsType[refusal](err); ok {
		status = own.status
	} else if !known {
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}

// redirect leaves the address as it is, where http.Redirect would clean its path.
func redirect(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.Header().Set("Content-Type", "text/html")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusFound)
}

const confirmation = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<title>Open a master's page?</title><body style="font: 16px/1.5 system-ui; max-width: 40em; margin: 4em auto; padding: 0 1em; overflow-wrap: anywhere">
<p>A link asks the master of %s for this, in your name:</p><p><code>%s</code></p><p><a href="%s">Open it</a></p></body></html>`

// confirm lets the viewer decide whether to follow a link.
func confirm(v *visit, address string) {
	header := v.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	_, _ = fmt.Fprintf(v.w, confirmation, v.app, html.EscapeString(withQuery(v.rest, v.query)), html.EscapeString(address))
}
