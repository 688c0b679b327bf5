package cli

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

func TestACommandThatStartsWithTheFirstManagerFindsItsToken(t *testing.T) {
	token := auth.NewKey().Sign(&api.Claims{Admin: true})
	for name, c := range map[string]struct {
		writesToken bool
		calls       int32
		status      int
	}{"the token appears": {true, 2, 0}, "it does not": {false, 1, 1}} {
		t.Run(name, func(t *testing.T) {
			data := isolate(t)
			var calls atomic.Int32
			manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				if r.Header.Get("Authorization") == "Bearer "+token {
					w.Header().Set("Content-Type", "application/proto") // With no body, that is an empty answer.
					return
				}
				if c.writesToken {
					assert.NoError(t, auth.WriteSecret(filepath.Join(data, adminTokenName), token))
				}
				refusal := api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "the manager needs a token")
				assert.NoError(t, connect.NewErrorWriter().Write(w, r, rpc.ToWire(refusal)))
			}))
			defer manager.Close()
			_, stderr, status := clew(t, "node -list --rm "+manager.URL)
			require.Equal(t, c.status, status, stderr)
			require.Equal(t, c.calls, calls.Load())
		})
	}
}
