package proxy

import (
	"bufio"
	"bytes"
	_ "embed"
	"errors"
	"io"
	"net/http"
	"regexp"
	"sync"
)

const (
	storageScriptPath = viewPrefix + "storage.js"
	storageTag        = `<script src="` + storageScriptPath + `"></script>`
	// openingBytes is how far into a page its head is looked for.
	openingBytes = 4 << 10
)

//go:embed storage.js
var storageScript []byte

func serveStorageScript(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	w.Header().Set("Cache-Control", "max-age=3600")
	_, _ = w.Write(storageScript)
}

// opening matches what must stay ahead of the first script: a byte order mark, comments, the doctype, <html> and <head>.
var opening = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(?:\x{FEFF}|\s|<!--.*?-->|<[!?][^-][^>]*>|<(?:html|head)(?:\s[^>]*)?>)*`)
})

// rewrite copies a page as it comes. It puts the storage script first, and makes each quoted address that begins with
// path, as Hadoop's and Spark's do, begin with root.
func rewrite(w io.Writer, page io.Reader, path, root string) error {
	in, out := bufio.NewReaderSize(page, max(openingBytes, len(path))), bufio.NewWriter(w)
	start, err := in.Peek(openingBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(start) > 0 && bytes.IndexByte(start, 0) < 0 { // The tag would garble UTF-16.
		_, _ = io.CopyN(out, in, int64(len(opening().Find(start))))
		_, _ = out.WriteString(storageTag)
	}
	for {
		b, err := in.ReadByte()
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err == nil {
			err = out.WriteByte(b)
		}
		if err != nil {
			return err
		}
		if b != '"' && b != '\'' {
			continue
		}
		next, err := in.Peek(len(path))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if string(next) == path {
			_, _ = in.Discard(len(path))
			_, _ = out.WriteString(root)
		}
	}
}
