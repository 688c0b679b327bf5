package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io/fs"
	"net/http"
	"sync"
	"time"
)

//go:embed static templates
var files embed.FS

type asset struct {
	content   []byte
	kind, sum string
}

// assets joins the files of each kind. Like the templates, they cost nothing until a page is asked for.
var assets = sync.OnceValue(func() map[string]asset {
	join := func(pattern, kind string) asset {
		var content []byte
		names, _ := fs.Glob(files, pattern) // The files are in the binary.
		for _, name := range names {
			part, _ := files.ReadFile(name)
			content = append(content, part...)
		}
		sum := sha256.Sum256(content)
		return asset{content, kind, "sha256-" + base64.StdEncoding.EncodeToString(sum[:])}
	}
	return map[string]asset{
		"clew.css": join("static/*.css", "text/css; charset=utf-8"),
		"clew.js":  join("static/*.js", "text/javascript; charset=utf-8"),
		"icon.svg": join("static/icon.svg", "image/svg+xml"),
	}
})

func assetSum(name string) string { return assets()[name].sum }

func assetLink(name string) string { return link("/static/"+name, "v", assetSum(name)[7:19]) }

func sendAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	found, known := assets()[name]
	if !known {
		http.NotFound(w, r)
		return
	}
	protect(w.Header())
	w.Header().Set("Content-Type", found.kind)
	if r.URL.RequestURI() == assetLink(name) {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(found.content))
}

// protect names the one script by its hash, since 'self' would include whatever a master serves under /proxy.
func protect(header http.Header) {
	header.Set("Content-Security-Policy", "default-src 'none'; script-src '"+assetSum("clew.js")+"'; style-src 'self'; "+
		"img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}
