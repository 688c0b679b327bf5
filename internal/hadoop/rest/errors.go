package rest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// maxMessageBytes bounds an error that quotes the request.
const maxMessageBytes = 4 << 10

const (
	badRequestClass = "org.apache.hadoop.yarn.webapp.BadRequestException"
	notFoundClass   = "org.apache.hadoop.yarn.webapp.NotFoundException"
	argumentClass   = "java.lang.IllegalArgumentException"
	webClass        = "javax.ws.rs.WebApplicationException"
)

// refusal is an error in YARN's form: a RemoteException or, with no class, plain text.
type refusal struct {
	status         int
	class, message string
}

func (e *refusal) Error() string { return e.message }

func refuse(status int, class, format string, args ...any) *refusal {
	return &refusal{status, class, text.Cut(fmt.Sprintf(format, args...), maxMessageBytes)}
}

func badRequest(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, badRequestClass, "java.lang.Exception: "+format, args...)
}

func notFound(format string, args ...any) *refusal {
	return refuse(http.StatusNotFound, notFoundClass, "java.lang.Exception: "+format, args...)
}

// unfit refuses a request's method or body.
func unfit(status int, format string, args ...any) *refusal {
	return refuse(status, webClass, format, args...)
}

func noConstant(enum, name string) *refusal {
	return refuse(http.StatusBadRequest, argumentClass, "No enum constant %s.%s", enum, name)
}

// refusalOf gives one of the daemon's errors the form that YARN has for its kind.
func refusalOf(err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	switch api.KindOf(err) {
	case api.ErrorKind_ERROR_KIND_INVALID, api.ErrorKind_ERROR_KIND_INVALID_ASK, api.ErrorKind_ERROR_KIND_REJECTED, api.ErrorKind_ERROR_KIND_CONFLICT:
		return badRequest("%v", err)
	case api.ErrorKind_ERROR_KIND_NOT_FOUND:
		return notFound("%v", err)
	case api.ErrorKind_ERROR_KIND_UNAUTHENTICATED:
		return refuse(http.StatusUnauthorized, "org.apache.hadoop.security.authorize.AuthorizationException", "%v", err)
	case api.ErrorKind_ERROR_KIND_DENIED:
		return refuse(http.StatusForbidden, "org.apache.hadoop.yarn.webapp.ForbiddenException", "java.lang.Exception: %v", err)
	}
	if api.Retryable(err) {
		return refuse(http.StatusServiceUnavailable, "org.apache.hadoop.ipc.RetriableException", "%v", err)
	}
	return refuse(http.StatusInternalServerError, "org.apache.hadoop.yarn.exceptions.YarnRuntimeException", "%v", err)
}

// instead replaces an error of one kind by YARN's words for it.
func instead(err error, kind api.ErrorKind, yarns *refusal) error {
	if api.KindOf(err) == kind {
		return yarns
	}
	return err
}

// fail answers with an error, if there is one.
func (x *exchange) fail(err error) {
	if err == nil {
		return
	}
	if x.begun {
		x.abortOn(err)
	}
	e := refusalOf(err)
	switch e.status {
	case http.StatusUnauthorized:
		x.w.Header()["Www-Authenticate"] = []string{"PseudoAuth", "Bearer"}
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "1")
	}
	if e.class == "" {
		x.begin(e.status, "text/plain;charset=utf-8")
		_, _ = x.Write([]byte(e.message))
		return
	}
	_ = x.answerWith(e.status, "RemoteException", wrapped, func(d *document) {
		d.text("exception", e.class[strings.LastIndexByte(e.class, '.')+1:])
		d.text("message", e.message)
		d.text("javaClassName", e.class)
	})
}

// abortOn breaks the connection if there is an error or the caller has gone, so that part of a list never
// passes for all of it.
func (x *exchange) abortOn(err error) {
	if err != nil || x.ctx.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}
