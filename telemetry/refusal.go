package telemetry

import (
	"errors"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// fault is what a failed upload says about its batch.
type fault int

const (
	// faultOutage would meet any batch: the collector is down or busy, or does not let us in.
	faultOutage fault = iota
	// faultNoService is an outage too: the endpoint takes no such signal.
	faultNoService
	// faultUnclear is an error inside the collector, which may or may not be due to the batch.
	faultUnclear
	faultTooLarge
	faultInvalid
	// faultPartial says that the collector took the batch, apart from some spans.
	faultPartial
)

// The OTLP clients give an HTTP status and a partial success only as text. Tests hold them to these forms.
var (
	httpStatusText = regexp.MustCompile(`failed to send (?:metrics )?to \S+: (\d{3})`)
	partialText    = regexp.MustCompile(`(?s)^OTLP partial success: .*\((\d+) spans rejected\)$`)
)

// classify also returns how many spans a partial success rejected.
func classify(err error) (kind fault, rejected int) {
	if _, ok := errors.AsType[net.Error](err); ok {
		return faultOutage, 0
	}
	if match := partialText.FindStringSubmatch(err.Error()); match != nil {
		rejected, _ = strconv.Atoi(match[1])
		return faultPartial, rejected
	}
	if answer, ok := status.FromError(err); ok {
		return classifyGRPC(answer), 0
	}
	if match := httpStatusText.FindStringSubmatch(err.Error()); match != nil {
		code, _ := strconv.Atoi(match[1])
		return classifyHTTP(code), 0
	}
	return faultOutage, 0
}

func classifyHTTP(code int) fault {
	switch code {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return faultInvalid
	case http.StatusRequestEntityTooLarge:
		return faultTooLarge
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return faultNoService
	case http.StatusInternalServerError:
		return faultUnclear
	}
	return faultOutage
}

func classifyGRPC(answer *status.Status) fault {
	switch answer.Code() {
	case codes.InvalidArgument:
		return faultInvalid
	case codes.ResourceExhausted:
		// The same code asks a client to slow down.
		if strings.Contains(answer.Message(), "larger than max") {
			return faultTooLarge
		}
	case codes.Unimplemented:
		return faultNoService
	case codes.Internal, codes.Unknown, codes.FailedPrecondition:
		return faultUnclear
	}
	return faultOutage
}
