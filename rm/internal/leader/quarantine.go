package leader

import (
	"crypto/sha256"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

const (
	maxQuarantined = 1000
	// quarantineTime ends a refusal, since the state that made the command fatal may have passed.
	quarantineTime = 10 * time.Minute
)

// brokenError ends a term in which a decision panicked. Nothing that it decided reaches the log.
type brokenError struct {
	value any
	stack []byte
}

func (e *brokenError) Error() string {
	return fmt.Sprintf("a decision broke an invariant: %v", e.value)
}

// quarantine outlives a term. It refuses the requests that have ended one, so that a caller who
// tries again does not bring down one term after another.
type quarantine struct {
	refused map[[sha256.Size]byte]time.Time
	// Until then the loop settles after every command, so that a fault in a consequence is traced to its cause.
	carefulUntil time.Time
}

func fingerprint(request proto.Message) [sha256.Size]byte {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(request) // It has just been decoded.
	return sha256.Sum256(append(data, request.ProtoReflect().Descriptor().FullName()...))
}

func (q *quarantine) careful() bool {
	return !q.carefulUntil.IsZero() && time.Now().Before(q.carefulUntil)
}

func (q *quarantine) holds(request proto.Message) bool {
	return q.careful() && time.Now().Before(q.refused[fingerprint(request)])
}

// blame notes a panic, and refuses the command that was running, if one was.
func (q *quarantine) blame(value any, cmd *command) error {
	q.carefulUntil = time.Now().Add(quarantineTime)
	if cmd != nil {
		if len(q.refused) == 0 || len(q.refused) >= maxQuarantined {
			q.refused = map[[sha256.Size]byte]time.Time{}
		}
		q.refused[fingerprint(cmd.request)] = q.carefulUntil
		cmd.reply <- errQuarantined()
	}
	return &brokenError{value: value, stack: debug.Stack()}
}

func errQuarantined() error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL,
		"the request would break one of the manager's invariants, so it was refused and nothing changed; this is a fault in clew, and the manager's log has the details")
}
