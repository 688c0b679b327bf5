package shuffle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/credentials"
)

const (
	retryAfterMs = "1000"
	// A reducer that takes longer than stallPatience over one piece is dropped. It may be busy merging.
	pieceBytes    = 4 << 20
	stallPatience = 10 * time.Minute
)

// outputs is the part of adapter.Node that the handler uses.
type outputs interface {
	ServiceData(app cluster.AppID, service string) []byte
	OpenLocal(app cluster.AppID, name string) (*os.File, error)
}

type handler struct {
	outputs   outputs
	logger    *slog.Logger
	transfers transfers
}

func newHandler(from outputs, logger *slog.Logger) *handler {
	return &handler{outputs: from, logger: logger, transfers: transfers{of: map[cluster.AppID]int{}}}
}

// request is one reducer's call for its part of some maps.
type request struct {
	app     cluster.AppID
	reducer int
	maps    []string
}

func parseRequest(r *http.Request) (parsed request, err error) {
	if !speaksProtocol(r.Header) {
		return parsed, errors.New("the request needs the headers name: mapreduce and version: 1.0.0")
	}
	query := r.URL.Query()
	job, isJob := strings.CutPrefix(query.Get("job"), "job_")
	if parsed.app, err = cluster.ParseAppID("application_" + job); err != nil || !isJob {
		return parsed, errors.New("job is not an id such as job_1410901177871_0001")
	}
	if parsed.reducer, err = strconv.Atoi(query.Get("reduce")); err != nil || parsed.reducer < 0 {
		return parsed, errors.New("reduce is not a reducer's number")
	}
	for id := range strings.SplitSeq(strings.Join(query["map"], ","), ",") {
		if parsed.maps = append(parsed.maps, id); !isMapID(id) || len(parsed.maps) > MaxMaps {
			return parsed, fmt.Errorf("map is not a list of 1 to %d ids, each of up to %d letters, digits, _, - and dots", MaxMaps, maxMapIDBytes)
		}
	}
	return parsed, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setProtocol(w.Header())
	asked, err := parseRequest(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	key, err := keyOf(h.outputs.ServiceData(asked.app, Service))
	if err != nil {
		w.Header().Set(missingHeader, asked.maps[0])
		http.Error(w, "this node has no output of the job", http.StatusUnauthorized)
		return
	}
	hash, port := r.Header.Get(urlHashHeader), r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port
	if !key.signed(strconv.Itoa(port)+r.RequestURI, hash) {
		http.Error(w, "the request is not signed with the job's key", http.StatusUnauthorized)
		return
	}
	w.Header().Set(replyHashHeader, key.hash(hash))
	if !h.transfers.begin(asked.app) {
		refuseAsBusy(w)
		return
	}
	defer h.transfers.end(asked.app)
	h.answer(w, asked)
}

func refuseAsBusy(w http.ResponseWriter) {
	w.Header().Set("Retry-After", retryAfterMs)
	http.Error(w, "the node is busy with other transfers", http.StatusTooManyRequests)
}

// answer finds every output before it sends any, since a status cannot be taken back.
func (h *handler) answer(w http.ResponseWriter, asked request) {
	segments := make([]Segment, len(asked.maps))
	var length int64
	for i, id := range asked.maps {
		segment, err := h.find(asked, id)
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			refuseAsBusy(w)
			return
		} else if err != nil {
			h.logger.Warn("cannot serve a map's output", "application", asked.app, "map", id, "error", err)
			if inner, isPath := errors.AsType[*fs.PathError](err); isPath { // The node's paths are not the reducer's business.
				err = inner.Err
			}
			w.Header().Set(missingHeader, id)
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		segments[i], length = segment, length+int64(len(preamble(id, segment, asked.reducer)))+segment.StoredBytes
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	for i, id := range asked.maps {
		if h.send(w, asked, id, segments[i]) != nil {
			panic(http.ErrAbortHandler) // The reducer sees the body cut short.
		}
	}
}

func (h *handler) open(app cluster.AppID, id, name string) (*os.File, error) {
	return h.outputs.OpenLocal(app, filepath.Join(OutputDir("", id), name))
}

func (h *handler) find(asked request, id string) (Segment, error) {
	index, err := h.open(asked.app, id, IndexName)
	if err != nil {
		return Segment{}, err
	}
	defer func() { _ = index.Close() }()
	segment, err := ReadSegment(index, asked.reducer)
	if err != nil {
		return segment, err
	}
	data, err := h.open(asked.app, id, DataName)
	if err != nil {
		return segment, err
	}
	defer func() { _ = data.Close() }()
	info, err := data.Stat()
	if err == nil && segment.StoredBytes > info.Size()-segment.Offset {
		err = errors.New("the data file is shorter than its index says")
	}
	return segment, err
}

func preamble(id string, segment Segment, reducer int) []byte {
	out := append(credentials.AppendVint(nil, int64(len(id))), id...)
	for _, n := range []int64{segment.StoredBytes, segment.RawBytes, int64(reducer)} {
		out = credentials.AppendVint(out, n)
	}
	return out
}

func (h *handler) send(w http.ResponseWriter, asked request, id string, segment Segment) error {
	data, err := h.open(asked.app, id, DataName)
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	if _, err := data.Seek(segment.Offset, io.SeekStart); err != nil {
		return err
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(stallPatience))
	_, err = w.Write(preamble(id, segment, asked.reducer))
	for left := segment.StoredBytes; left > 0 && err == nil; left -= pieceBytes {
		_, err = io.CopyN(w, data, min(left, pieceBytes)) // From a file to a socket, this is sendfile.
		_ = control.SetWriteDeadline(time.Now().Add(stallPatience))
	}
	return err
}
