package ipc

import (
	"log/slog"
	"math/bits"
	"strings"
	"sync"
)

const (
	// maxUnknownNames is above the number of Hadoop's methods that clew lacks. Further names count as otherName.
	maxUnknownNames = 64
	maxNameBytes    = 64
	otherName       = "other"
)

var protocolLabels = map[string]string{
	clientProtocol: "client", masterProtocol: "master", adminProtocol: "admin", haProtocol: "ha", nodeProtocol: "node",
}

type unknownName struct{ protocol, method string }

// unknownCalls counts the calls that clew has no method for, under a bounded set of names, since callers choose them.
type unknownCalls struct {
	logger *slog.Logger
	export func(unknownName)

	mu     sync.Mutex
	counts map[unknownName]uint64
}

func newUnknownCalls(logger *slog.Logger, export func(unknownName)) *unknownCalls {
	return &unknownCalls{logger: logger, export: export, counts: map[unknownName]uint64{}}
}

func (u *unknownCalls) count(protocol, method string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	name := unknownName{protocolLabels[protocol], method}
	if name.protocol == "" {
		name = unknownName{otherName, otherName}
	} else if !isMethodName(method) || u.counts[name] == 0 && len(u.counts) >= maxUnknownNames {
		name.method = otherName
	}
	u.counts[name]++
	u.export(name)
	if calls := u.counts[name]; bits.OnesCount64(calls) == 1 { // The first, second, fourth and so on.
		u.logger.Warn("a Hadoop client called a method that clew lacks", "protocol", name.protocol, "method", name.method, "calls", calls)
	}
}

func isMethodName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') })
}
