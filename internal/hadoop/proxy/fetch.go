package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/rpc"
)

const (
	// sandbox never has allow-same-origin, with which a page could use the viewer's session.
	sandbox = "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-popups allow-popups-to-escape-sandbox"
	// loopHeader marks the proxy's own requests.
	loopHeader = "Clew-Proxied"

	dialPatience = 5 * time.Second
	// answerPatience is for a master's headers, and fetchPatience for all of its answer.
	answerPatience = time.Minute
	fetchPatience  = 10 * time.Minute
	maxPutBytes    = 1 << 20
	maxHeaderBytes = 64 << 10
)

// Only these headers pass. The others could carry the viewer's credentials, or act on the manager's origin.
var (
	toMaster = []string{"Accept", "Accept-Charset", "Accept-Language", "Content-Type", "If-Modified-Since", "If-None-Match", "Range", "User-Agent"}
	toViewer = []string{"Accept-Ranges", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Range", "Content-Type", "Etag", "Last-Modified"}
)

// fetch asks a master for a page, and passes its answer on.
func (p *proxy) fetch(ctx context.Context, v *visit, user string, attempt *api.Attempt) error {
	if err := p.fetches.take(user); err != nil {
		return err
	}
	defer p.fetches.release(user)
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	page, _ := pageOf(attempt.GetTrackingUrl(), v)
	addresses, err := addressesOf(ctx, page.Hostname(), attempt, p.settings.ProxyHosts)
	if err != nil {
		return err
	}
	request, err := p.request(ctx, v, user, page, attempt)
	if err != nil {
		return err
	}
	response, err := transportTo(addresses).RoundTrip(request)
	if err != nil {
		return refusal{http.StatusBadGateway, fmt.Sprintf("the master of %s did not answer: %v", v.app, err)}
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode < http.StatusOK {
		return refusal{http.StatusBadGateway, "the master switched protocols, which the proxy does not pass on"}
	}
	if location := response.Header.Get("Location"); location != "" {
		if location, err = relocate(v, attempt.GetTrackingUrl(), page, location); err != nil {
			return err
		} else if err := v.checkExit(location); err != nil {
			return err
		}
		v.w.Header().Set("Location", location)
	}
	relay(ctx, v, response)
	return nil
}

func (p *proxy) request(ctx context.Context, v *visit, user string, page *url.URL, attempt *api.Attempt) (*http.Request, error) {
	body, err := v.body()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, v.r.Method, page.String(), bytes.NewReader(body))
	if err != nil {
		return nil, refusal{http.StatusBadRequest, "the address cannot be passed on to the master"}
	}
	copyHeaders(request.Header, v.r.Header, toMaster)
	request.Header.Set(loopHeader, "1")
	request.AddCookie(&http.Cookie{Name: "proxy-user", Value: url.PathEscape(user)}) // Hadoop's AmIpFilter takes the viewer's name from it.
	// A master of clew's SDK wants a pass, which opens only itself. Its page is on its one port.
	if page.Port() == strconv.Itoa(int(attempt.GetPort())) {
		found, err := adapter.Call(ctx, p.Locator.LocateMaster, &api.LocateMasterRequest{ApplicationId: v.app.String()})
		if err != nil {
			return nil, err
		}
		request.Header.Set(rpc.PassHeader, found.GetPass())
	}
	return request, nil
}

// body reads a PUT's whole body first, since a round trip waits for a stalled one even after its context has ended.
func (v *visit) body() ([]byte, error) {
	if v.r.Method != http.MethodPut {
		return nil, nil
	}
	control := http.NewResponseController(v.w)
	_ = control.SetReadDeadline(time.Now().Add(answerPatience))
	body, err := io.ReadAll(http.MaxBytesReader(v.w, v.r.Body, maxPutBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the proxy takes a body of at most %d bytes", maxPutBytes)}
	} else if err != nil {
		return nil, refusal{http.StatusBadRequest, fmt.Sprintf("the body did not arrive whole: %v", err)}
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

func transportTo(addresses []netip.Addr) *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
		TLSHandshakeTimeout: answerPatience, ResponseHeaderTimeout: answerPatience,
		DialContext: func(ctx context.Context, network, named string) (conn net.Conn, err error) {
			_, port, _ := net.SplitHostPort(named)
			for _, address := range addresses {
				if conn, err = (&net.Dialer{Timeout: dialPatience}).DialContext(ctx, network, net.JoinHostPort(address.String(), port)); err == nil {
					break
				}
			}
			return conn, err
		},
	}
}

func copyHeaders(to, from http.Header, names []string) {
	for _, name := range names {
		if value := from.Get(name); value != "" {
			to.Set(name, value)
		}
	}
}

func relay(ctx context.Context, v *visit, response *http.Response) {
	header, control := v.w.Header(), http.NewResponseController(v.w)
	copyHeaders(header, response.Header, toViewer)
	// A browser obeys every policy, so the master's own can only forbid more.
	header["Content-Security-Policy"] = append([]string{sandbox}, response.Header.Values("Content-Security-Policy")...)
	header.Set("Cache-Control", "private, no-cache")
	deadline, _ := ctx.Deadline()
	_ = control.SetWriteDeadline(deadline)
	v.w.WriteHeader(response.StatusCode)

	var err error
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if v.ticket != "" && kind == "text/html" && response.StatusCode != http.StatusPartialContent && header.Get("Content-Encoding") == "" {
		err = rewrite(v.w, response.Body, proxyPrefix+v.app.String(), v.root())
	} else {
		_, err = io.Copy(flushing{v.w, control}, response.Body)
	}
	if err = cmp.Or(err, control.SetWriteDeadline(time.Time{})); err != nil && !errors.Is(err, http.ErrNotSupported) && !errors.Is(err, http.ErrBodyNotAllowed) {
		panic(http.ErrAbortHandler) // A broken connection, so that part of an answer never passes for all of it.
	}
}

// flushing passes a stream on as it comes.
type flushing struct {
	to      io.Writer
	control *http.ResponseController
}

func (f flushing) Write(data []byte) (int, error) {
	count, err := f.to.Write(data)
	_ = f.control.Flush() // The next write fails too.
	return count, err
}
