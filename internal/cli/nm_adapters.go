package cli

import (
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
)

// nodeAdapters are what every node has of Hadoop's protocols.
func nodeAdapters(config.Node) []adapter.NodeAdapter {
	return []adapter.NodeAdapter{}
}
