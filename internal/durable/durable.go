// Package durable makes changes to folders outlast a loss of power.
package durable

import (
	"errors"
	"os"
)

// SyncFolder flushes a folder's entries. Until then, a file that was made or renamed in it can
// vanish in a crash, even if the file itself was synced.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
