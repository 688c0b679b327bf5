package api

import (
	"errors"
	"fmt"
)

// Errorf makes an error that keeps its kind across the network.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Error returns the message.
func (e *Error) Error() string { return e.GetMessage() }

// KindOf returns the kind of the first *Error in err's chain, or ERROR_KIND_UNSPECIFIED.
func KindOf(err error) ErrorKind {
	var typed *Error
	if errors.As(err, &typed) {
		return typed.GetKind()
	}
	return ErrorKind_ERROR_KIND_UNSPECIFIED
}

// Retryable reports whether the same call may succeed later or at another manager.
func Retryable(err error) bool {
	kind := KindOf(err)
	return kind == ErrorKind_ERROR_KIND_UNAVAILABLE || kind == ErrorKind_ERROR_KIND_NOT_LEADER ||
		kind == ErrorKind_ERROR_KIND_UNREACHABLE
}
