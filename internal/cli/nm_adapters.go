package cli

import (
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/ipc"
	"github.com/clew/clew/internal/hadoop/rest"
	"github.com/clew/clew/internal/hadoop/shuffle"
)

// nodeAdapters are what every node has of Hadoop's protocols.
func nodeAdapters(files config.Node) []adapter.NodeAdapter {
	return []adapter.NodeAdapter{
		ipc.OnNode,
		rest.OnNode(files.Anonymous),
		shuffle.Options(files.Shuffle).Attach,
	}
}
