package ipc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
)

const yarnExceptions = "org.apache.hadoop.yarn.exceptions."

// The exceptions that Java's clients act on.
const (
	// A client calls again after these two, under high availability at the next manager.
	classRetry   = hrpc.ClassRetry
	classStandby = "org.apache.hadoop.ipc.StandbyException"

	classYarn         = yarnExceptions + "YarnException"
	classDenied       = "org.apache.hadoop.security.AccessControlException"
	classNoApp        = yarnExceptions + "ApplicationNotFoundException"
	classNoAttempt    = yarnExceptions + "ApplicationAttemptNotFoundException"
	classNoContainer  = yarnExceptions + "ContainerNotFoundException"
	classNoService    = yarnExceptions + "InvalidAuxServiceException"
	classBadAsk       = yarnExceptions + "InvalidResourceRequestException"
	classOutOfStep    = yarnExceptions + "InvalidApplicationMasterRequestException"
	classUnregistered = yarnExceptions + "ApplicationMasterNotRegisteredException"
	classNodeNotReady = yarnExceptions + "NMNotYetReadyException"
	classNoFeature    = yarnExceptions + "YARNFeatureNotEnabledException"
	classUnhealthy    = "org.apache.hadoop.ha.HealthCheckFailedException"
	classNoTransition = "org.apache.hadoop.ha.ServiceFailedException"
)

var classes = map[api.ErrorKind]string{
	api.ErrorKind_ERROR_KIND_UNAUTHENTICATED: hrpc.ClassInvalidToken,
	api.ErrorKind_ERROR_KIND_DENIED:          classDenied,
	api.ErrorKind_ERROR_KIND_INVALID_ASK:     classBadAsk,
	api.ErrorKind_ERROR_KIND_NOT_REGISTERED:  classUnregistered,
	api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED:   classNoAttempt,
	api.ErrorKind_ERROR_KIND_NOT_LEADER:      classStandby,
}

func throw(class, format string, args ...any) error {
	return &hrpc.Exception{Class: class, Message: fmt.Sprintf(format, args...)}
}

// rename gives one kind of error the class that it has in a particular call.
func rename(err error, kind api.ErrorKind, class string) error {
	if api.KindOf(err) == kind {
		return throw(class, "%v", err)
	}
	return err
}

// missing names what a call did not find.
func missing(err error, class string) error {
	return rename(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, class)
}

// exception gives an error of clew's its class.
func exception(err error) *hrpc.Exception {
	if thrown, ok := errors.AsType[*hrpc.Exception](err); ok {
		return thrown
	}
	class, special := classes[api.KindOf(err)]
	if !special {
		class = classYarn
	}
	return &hrpc.Exception{Class: class, Message: err.Error()}
}

// A client that is refused sleeps for 30 s, or leaves for a manager that does not lead, so a call waits
// while the daemon is busy. The wait is well short of the minute after which a client gives up on a node.
const (
	busyPatience = 20 * time.Second
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// patiently repeats a call while the daemon is unavailable, and returns its error as an exception.
// The client calls again after the class later.
func patiently(ctx context.Context, call func(context.Context) error, later string) error {
	deadline := time.Now().Add(busyPatience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := call(ctx)
		switch kind := api.KindOf(err); {
		case err == nil:
			return nil
		case ctx.Err() != nil && kind != api.ErrorKind_ERROR_KIND_UNAUTHENTICATED:
			return throw(later, "the daemon is stopping")
		case kind != api.ErrorKind_ERROR_KIND_UNAVAILABLE:
			return exception(err)
		case time.Now().After(deadline):
			return throw(later, "%v", err)
		}
		time.Sleep(pause)
	}
}
