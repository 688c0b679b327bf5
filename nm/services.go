package nm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm/internal/store"
)

// maxServiceDataBytes is hundreds of times a shuffle's token.
const maxServiceDataBytes = 64 << 10

// applicationRecord is what the store keeps of an application that uses a service. It is secret, as the
// node's key in the same file is.
type applicationRecord struct {
	User     string
	Services map[string][]byte
}

func (h host) AddService(name string, service adapter.NodeService) { h.services[name] = service }

func (h host) ServiceMetaData() map[string][]byte { return h.serviceMetaData() }

func (n *Node) serviceMetaData() map[string][]byte {
	all := make(map[string][]byte, len(n.services))
	for name, service := range n.services {
		all[name] = service.MetaData
	}
	return all
}

func (n *Node) checkServiceData(all map[string][]byte) error {
	for name, data := range all {
		service, runs := n.services[name]
		if !runs {
			return fmt.Errorf("the launch has data for the service %.100q, which this node does not run; it has [%s]",
				name, strings.Join(slices.Sorted(maps.Keys(n.services)), ", "))
		} else if len(data) > maxServiceDataBytes {
			return fmt.Errorf("the launch has %d bytes for the service %s, and the limit is %d", len(data), name, maxServiceDataBytes)
		} else if err := service.Check(data); err != nil {
			return fmt.Errorf("the launch's data for the service %s: %w", name, err)
		}
	}
	return nil
}

// keepServiceData comes before the launch's own write, and so is durable when that is. The caller holds n.mu.
func (n *Node) keepServiceData(app *application, given map[string][]byte) {
	if len(given) == 0 {
		return
	}
	merged := map[string][]byte{}
	maps.Copy(merged, app.services)
	maps.Copy(merged, given)
	if maps.EqualFunc(merged, app.services, bytes.Equal) {
		return
	}
	app.services = merged
	encoded, _ := json.Marshal(applicationRecord{User: app.user, Services: merged}) // Strings and bytes always encode.
	n.store.Write(store.Change{ID: app.id.String(), Record: encoded, Open: true, Unhurried: true})
}

func (n *Node) restoreServiceData() error {
	records, err := n.store.OpenApplications()
	if err != nil {
		return err
	}
	for text, encoded := range records {
		var r applicationRecord
		id, err := cluster.ParseAppID(text)
		if err == nil {
			err = json.Unmarshal(encoded, &r)
		}
		if err != nil {
			return n.errDamaged(err)
		}
		n.application(id, r.User).services = r.Services
	}
	return nil
}

func (h host) ServiceData(id cluster.AppID, service string) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if app := h.apps[id]; app != nil && !app.closed {
		return app.services[service]
	}
	return nil
}

func (h host) OpenLocal(id cluster.AppID, name string) (*os.File, error) {
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	h.mu.Lock()
	app := h.apps[id]
	h.mu.Unlock()
	if app == nil {
		return nil, missing
	}
	as, err := h.accounts.of(app.user)
	if err != nil {
		return nil, err
	}
	var file *os.File
	err = as.Do(func() error { // A hard link gives nothing that its maker could not read.
		root, err := os.OpenRoot(app.localDir(as))
		if err != nil {
			return err
		}
		defer func() { _ = root.Close() }()
		file, err = root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0) // A pipe must not hold the node up.
		return err
	})
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, missing
	}
	return file, nil
}
