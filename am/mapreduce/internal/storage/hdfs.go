package storage

import (
	"context"
	"errors"

	"github.com/clew/clew/internal/dfs"
)

func openHDFS(context.Context, string, func(string) string) (dfs.FileSystem, error) {
	return nil, errors.New("clew cannot reach hdfs://; give a path in a folder that the nodes share, or an s3:// URL")
}
