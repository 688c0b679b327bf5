package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClosestFindsTheWordThatWasMeant(t *testing.T) {
	known := []string{"count", "command", "max-backoff", "env", "ports"}
	for typed, meant := range map[string]string{
		"conut": "count", "Count": "count", "comand": "command", "commands": "command", "max_backoff": "max-backoff",
		"maxBackoff": "max-backoff", "port": "ports", "evn": "env", "image": "", "": "", "x": "",
	} {
		assert.Equal(t, meant, Closest(typed, known), typed)
	}
}
