package web

import (
	"bytes"
	"cmp"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/text"
)

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"assetLink": assetLink, "assetSum": assetSum, "link": link, "appLink": appLink, "containerLink": containerLink, "nodeLink": nodeLink,
		"line": text.Line, "lines": text.Lines, "sentence": render.Sentence, "linked": linked, "exit": explain.Exit, "brief": brief,
		"number": number, "count": count, "size": size, "memory": memory, "length": length, "between": between,
		"instant": instant, "utc": utc, "word": word, "peakMb": cluster.PeakMb,
		"appBadge": appBadge, "attemptBadge": attemptBadge, "containerBadge": containerBadge, "nodeBadge": nodeBadge, "trouble": trouble,
	}).ParseFS(files, "templates/*.html"))
})

// compressFromBytes spares a slow link the large pages, which are sent again every few seconds.
const compressFromBytes = 16 << 10

// render sends nothing unless the whole page can be made.
func (v *visit) render(status int, name string, page any) error {
	var out bytes.Buffer
	if err := templates().ExecuteTemplate(&out, name+".html", page); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.Header().Set("Vary", "Accept-Encoding")
	if out.Len() < compressFromBytes || !strings.Contains(v.r.Header.Get("Accept-Encoding"), "gzip") {
		v.w.WriteHeader(status)
		_, _ = out.WriteTo(v.w) // The viewer may have gone.
		return nil
	}
	v.w.Header().Set("Content-Encoding", "gzip")
	v.w.WriteHeader(status)
	packed, _ := gzip.NewWriterLevel(v.w, gzip.StatelessCompression) // The level is valid.
	_, _ = packed.Write(out.Bytes())
	_ = packed.Close()
	return nil
}

func (v *visit) show(name string, page any) error { return v.render(http.StatusOK, name, page) }

type failure struct {
	status int
	title  string
}

var failures = map[api.ErrorKind]failure{
	api.ErrorKind_ERROR_KIND_INVALID:         {http.StatusBadRequest, "That cannot be understood"},
	api.ErrorKind_ERROR_KIND_UNAUTHENTICATED: {http.StatusUnauthorized, "You are not signed in"},
	api.ErrorKind_ERROR_KIND_DENIED:          {http.StatusForbidden, "That is not allowed"},
	api.ErrorKind_ERROR_KIND_NOT_FOUND:       {http.StatusNotFound, "Not found"},
	api.ErrorKind_ERROR_KIND_CONFLICT:        {http.StatusConflict, "That cannot be done now"},
	api.ErrorKind_ERROR_KIND_UNAVAILABLE:     {http.StatusServiceUnavailable, "The manager cannot answer yet"},
	api.ErrorKind_ERROR_KIND_NOT_LEADER:      {http.StatusServiceUnavailable, "No manager is known to lead"},
}

func (v *visit) showError(cause error) {
	shown := cmp.Or(failures[api.KindOf(cause)], failure{http.StatusInternalServerError, "Something went wrong"})
	if shown.status == http.StatusInternalServerError {
		v.Logger.Error("a page failed", "path", v.Path(), "error", cause)
	}
	if v.Title, v.RefreshMs = shown.title, 0; api.Retryable(cause) && v.r.Method == http.MethodGet {
		v.RefreshMs = liveMs
	}
	page := struct {
		*visit
		Cause         string
		OfferToSignIn bool
	}{v, cause.Error(), shown.status == http.StatusUnauthorized || shown.status == http.StatusForbidden}
	if v.render(shown.status, "error", page) != nil {
		http.Error(v.w, cause.Error(), shown.status)
	}
}
