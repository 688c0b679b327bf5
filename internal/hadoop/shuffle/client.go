package shuffle

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/text"
)

const (
	// mapsPerRequest keeps the longest ids well inside a server's 64 KiB of headers.
	mapsPerRequest = 200
	// maxVintBytes is a byte of length and eight of number.
	maxVintBytes = 9
)

// MissingError says that a node has no usable output of a map, which must therefore run again.
type MissingError struct {
	MapID string
	Cause string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("the output of %s is not on its node: %s", e.MapID, e.Cause)
}

// Client fetches one application's map output. It is safe for concurrent use.
type Client struct {
	job       string
	key       Key
	transport *http.Transport
}

// NewClient makes no connection.
func NewClient(applicationID string, key Key) *Client {
	return &Client{
		job: "job" + strings.TrimPrefix(applicationID, "application"), key: key,
		transport: fetch.NewTransport(func(netip.AddrPort) error { return nil }), // The addresses are the cluster's own nodes.
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Receiver takes one map's segment, whose Offset is not known to it. It need not read all of stored.
type Receiver func(mapID string, segment Segment, stored io.Reader) error

// Fetch streams a reducer's part of some maps from one node, in order. Its error is receive's, or a
// *MissingError, or one that api.Retryable if the node is busy or out of reach; so is an error from stored.
func (c *Client) Fetch(ctx context.Context, nodeURL string, reducer int, mapIDs []string, receive Receiver) error {
	for batch := range slices.Chunk(mapIDs, mapsPerRequest) {
		if err := c.fetch(ctx, nodeURL, reducer, batch, receive); err != nil && ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) fetch(ctx context.Context, nodeURL string, reducer int, mapIDs []string, receive Receiver) error {
	if i := slices.IndexFunc(mapIDs, func(id string) bool { return !isMapID(id) }); i >= 0 {
		return fmt.Errorf("%.250q cannot name a map's output", mapIDs[i])
	}
	target := fmt.Sprintf("%s?job=%s&reduce=%d&map=%s", route, c.job, reducer, strings.Join(mapIDs, ","))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(nodeURL, "/")+target, nil)
	if err != nil {
		return err
	}
	hash := c.key.hash(request.URL.Port() + target)
	setProtocol(request.Header)
	request.Header.Set(urlHashHeader, hash)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return unreachable(nodeURL, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return refusal(nodeURL, response, mapIDs)
	} else if !speaksProtocol(response.Header) || !c.key.signed(hash, response.Header.Get(replyHashHeader)) {
		return unreachable(nodeURL, errors.New("what answers there does not have the job's key"))
	}
	body := bufio.NewReader(nodeBody{response.Body, nodeURL})
	for _, id := range mapIDs {
		segment, err := readPreamble(body, id, reducer)
		if err != nil {
			return unreachable(nodeURL, err)
		}
		stored := &io.LimitedReader{R: body, N: segment.StoredBytes}
		if err := receive(id, segment, stored); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, stored); err != nil {
			return err
		} else if stored.N > 0 {
			return unreachable(nodeURL, io.ErrUnexpectedEOF)
		}
	}
	_, _ = body.Peek(1) // Having met the end, the connection is kept.
	return nil
}

func unreachable(nodeURL string, err error) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "cannot fetch map output from %s: %v", nodeURL, err)
}

func refusal(nodeURL string, response *http.Response, mapIDs []string) error {
	start, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	words, status := text.Line(strings.TrimSpace(string(start))), response.StatusCode
	switch id := response.Header.Get(missingHeader); {
	case slices.Contains(mapIDs, id):
		return &MissingError{MapID: id, Cause: words}
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s answered %d: %s", nodeURL, status, words)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s serves no map output; upgrade clew on that node", nodeURL)
	}
	return fmt.Errorf("%s answered %d: %s", nodeURL, status, words)
}

// nodeBody makes a broken transfer retryable.
type nodeBody struct {
	io.Reader
	nodeURL string
}

func (b nodeBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreachable(b.nodeURL, err)
	}
	return n, err
}

// readPreamble learns the lengths, and then requires the very bytes that a node would send for them.
func readPreamble(body *bufio.Reader, id string, reducer int) (Segment, error) {
	named := len(credentials.AppendVint(nil, int64(len(id)))) + len(id)
	start, cause := body.Peek(named + 3*maxVintBytes)
	var segment Segment
	stored, rest, _ := credentials.ReadVint(start[min(named, len(start)):])
	raw, _, _ := credentials.ReadVint(rest)
	segment.StoredBytes, segment.RawBytes = stored, raw
	want := preamble(id, segment, reducer)
	if min(stored, raw) < 0 || !strings.HasPrefix(string(start), string(want)) {
		return segment, errors.Join(fmt.Errorf("the answer does not go on with the output of %s", id), cause)
	}
	_, err := body.Discard(len(want))
	return segment, err
}
