package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

const (
	// tailBytes is how much of a log a page begins with. A reader who falls behind by maxPieceBytes begins again.
	tailBytes, maxPieceBytes = 64 << 10, 256 << 10
	maxLogFiles              = 50
)

// logView shows one file of a container.
type logView struct {
	logPiece
	Container, File string
	Files           []choice
	Tall            bool
}

// logPiece is what the script is told each time that it asks.
type logPiece struct {
	Text string `json:"text"`
	Next int64  `json:"next"`
	// Restart means that the text does not go on from the last, and Whole that no more will come.
	Restart bool   `json:"restart"`
	Whole   bool   `json:"whole"`
	Status  string `json:"status"`
}

func (v *visit) logOf(container *api.Container, files []*api.LogFile) *logView {
	names, usual := []string{"stdout", "stderr"}, "stdout"
	for _, file := range files {
		if !slices.Contains(names, file.GetName()) && len(names) < maxLogFiles {
			names = append(names, file.GetName())
		}
	}
	if exit := container.GetExit(); container.GetDemand().GetMaster() || exit != nil && cluster.Failed(exit) && exit.GetStderrBytes() > 0 {
		usual = "stderr"
	}
	log := &logView{logPiece: logPiece{Next: -tailBytes}, Container: container.GetId(), File: cmp.Or(v.query.Get("file"), usual)}
	for _, name := range names {
		log.Files = append(log.Files, choice{text.Line(name), v.With("file", name), name == log.File})
	}
	return log
}

var errBehind = errors.New("the reader has fallen behind")

// readPiece puts a failure into the piece's status, since a log that is not there yet is no fault of the page.
func (v *visit) readPiece(ctx context.Context, container *api.Container, file string, offset int64) logPiece {
	var data []byte
	piece := logPiece{Next: offset, Restart: offset < 0}
	err := v.ReadLog(ctx, &api.ReadLogRequest{ContainerId: container.GetId(), File: file, Offset: offset}, func(part *api.ReadLogResponse) error {
		if data, piece.Next = append(data, part.GetData()...), part.GetNextOffset(); len(data) > maxPieceBytes {
			return errBehind
		}
		return nil
	})
	ended := container.GetEndedMs() != 0
	switch kind := api.KindOf(err); {
	case errors.Is(err, errBehind) && offset != -tailBytes:
		return v.readPiece(ctx, container, file, -tailBytes)
	case err == nil && ended:
		piece.Whole, piece.Status = true, "The container has ended."
	case err == nil:
		piece.Status = "Following. Scroll up to read back."
	case kind == api.ErrorKind_ERROR_KIND_NOT_FOUND && container.GetRunningMs() == 0 && !ended:
		piece.Status = "The container has not started yet."
	case ctx.Err() != nil:
		piece.Status = "Waiting for the container's node."
	default:
		piece.Whole, piece.Status = ended && kind == api.ErrorKind_ERROR_KIND_NOT_FOUND, render.Sentence(err.Error())
	}
	if rest := unfinishedRune(data); !piece.Whole {
		data, piece.Next = data[:len(data)-rest], piece.Next-int64(rest)
	}
	piece.Text = plainLog(data)
	return piece
}

// unfinishedRune counts the bytes at the end that a later piece will complete.
func unfinishedRune(data []byte) int {
	for back := 1; back < utf8.UTFMax && back <= len(data); back++ {
		if tail := data[len(data)-back:]; utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			return back
		}
	}
	return 0
}

var terminalCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`) })

// plainLog drops colours, and gives each state of a progress bar a line.
func plainLog(data []byte) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.ToValidUTF8(string(terminalCodes().ReplaceAll(data, nil)), "\uFFFD"))
}

func sendLogPiece(v *visit) error {
	offset, err := strconv.ParseInt(v.Param("offset"), 10, 64)
	if err != nil {
		return invalid("offset cannot be %.100q; give a number of bytes", v.Param("offset"))
	}
	container, err := v.container() // First, so that a container which has ended has written all that is then read.
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(v.w).Encode(v.readPiece(v.ctx, container, v.query.Get("file"), offset))
}

// sendLog sends a whole file, as it is, to be saved.
func sendLog(v *visit) error {
	id, file, begun := v.r.PathValue("id"), cmp.Or(v.query.Get("file"), "stdout"), false
	begin := func() {
		if !begun {
			v.download("text/plain", id+"."+file+".txt")
		}
		begun = true
	}
	err := v.ReadLog(v.ctx, &api.ReadLogRequest{ContainerId: id, File: file}, func(part *api.ReadLogResponse) error {
		begin()
		_, err := v.w.Write(part.GetData())
		return err
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler) // Or the part would pass for the whole.
	} else if err == nil {
		begin()
	}
	return err
}

func (v *visit) download(kind, name string) {
	v.w.Header().Set("Content-Type", kind+"; charset=utf-8")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
