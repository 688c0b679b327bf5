// Package rest serves YARN's REST API: /ws/v1/cluster on a manager, and /ws/v1/node on a node. It translates
// to and from the daemon's own calls. docs/rest.md lists where its answers differ from YARN's.
package rest

import (
	"cmp"
	"context"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/internal/hadoop/webgate"
)

// callerPatience is how long a caller may take over its body, or over one buffer of the answer.
const callerPatience = time.Minute

// exchange is one request of a caller who has been admitted, and its answer.
type exchange struct {
	w    http.ResponseWriter
	r    *http.Request
	ctx  context.Context
	user string
	// begun is set once the status has been sent.
	begun bool
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	// Logs, names and diagnostics stay text, whatever a browser makes of them.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
	return &exchange{w: w, r: r, ctx: r.Context()}
}

func (x *exchange) base() string { return webgate.Base(x.r) }

func (x *exchange) begin(status int, contentType string) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
	x.begun = true
}

// Write sends part of the answer, and gives up on a caller who has stopped reading.
func (x *exchange) Write(data []byte) (int, error) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(callerPatience))
	return x.w.Write(data)
}

// shape is how an answer's outermost object is written in JSON.
type shape int

const (
	wrapped shape = iota // Under its name.
	bare
	plain // Bare, in document's plain notation.
)

func (x *exchange) answer(name string, form shape, fill func(*document)) error {
	return x.answerWith(http.StatusOK, name, form, fill)
}

func (x *exchange) answerWith(status int, name string, form shape, fill func(*document)) error {
	d := newDocument(x, prefersXML(x.r.Header.Values("Accept")))
	if d.plain = form == plain; d.xml {
		x.begin(status, "application/xml; charset=utf-8")
	} else {
		x.begin(status, "application/json;charset=utf-8")
	}
	d.root(name, form == wrapped, func() { fill(d) })
	return d.finish()
}

// prefersXML is true for a browser, as in YARN, and false where the two are equally welcome.
func prefersXML(accept []string) bool {
	quality := map[string]float64{}
	for item := range strings.SplitSeq(strings.Join(accept, ","), ",") {
		if kind, parameters, err := mime.ParseMediaType(item); err == nil {
			quality[kind], _ = strconv.ParseFloat(cmp.Or(parameters["q"], "1"), 64)
		}
	}
	xml, wildcard := max(quality["application/xml"], quality["text/xml"]), max(quality["application/*"], quality["*/*"])
	if json, named := quality["application/json"]; named {
		return xml > json
	}
	return xml > 0 && xml >= wildcard
}

// methods are what one path answers.
type methods map[string]func(*exchange) error

func get(handle func(*exchange) error) methods { return methods{http.MethodGet: handle} }

// router finds a request's handler, and lets serve admit the caller and run it.
func router(prefix string, routes map[string]methods, serve func(*exchange, func(*exchange) error) error) http.Handler {
	mux := http.NewServeMux()
	mount := func(pattern string, handle func(*exchange) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			x := newExchange(w, r.Clone(r.Context()))
			// Go drops a parameter that holds a semicolon, which to YARN is a character like any other.
			x.r.URL.RawQuery = strings.ReplaceAll(r.URL.RawQuery, ";", "%3B")
			// The connection may go on to serve one of the daemon's long calls.
			defer func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) }()
			if _, err := url.ParseQuery(x.r.URL.RawQuery); err != nil { // A filter that was dropped would match everything.
				x.fail(badRequest("the query cannot be read: %v; write a percent sign as %%25", err))
				return
			}
			x.fail(serve(x, handle))
		})
	}
	for path, route := range routes {
		mount(prefix+path, route.serve)
		mount(prefix+path+"/{$}", route.serve)
	}
	mount("/", func(x *exchange) error { return notFound("clew has no route %.200q", x.r.URL.Path) })
	return mux
}

func (m methods) serve(x *exchange) error {
	method := x.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if handle := m[method]; handle != nil {
		return handle(x)
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
	x.w.Header().Set("Allow", allowed)
	return unfit(http.StatusMethodNotAllowed, "this route takes %s", allowed)
}
