package nm

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm/internal/account"
	"github.com/clew/clew/nm/internal/localize"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/uptime"
)

// The data folder. The last three names are YARN's.
const (
	storeName      = "node.db"
	supervisorName = "supervisor"
	usersName      = "usercache" // usercache/USER/appcache/APPLICATION/CONTAINER
	appsName       = "appcache"
	logsName       = "userlogs" // userlogs/APPLICATION/CONTAINER
)

// sharedName is the folder, beside an application's containers, in which they write if they run as another user.
const sharedName = "local"

// application is the node's folder for one application. Node.mu guards it.
type application struct {
	id         cluster.AppID
	user       string
	dir        string
	files      *localize.Application
	services   map[string][]byte // What its launches gave each service. The map is replaced, never changed.
	containers int               // Those whose working folders remain.
	closed     bool
	removing   bool
	report     bool // The manager waits to hear that it is gone.
}

func (c *container) workDir() string { return filepath.Join(c.app.dir, c.id.String()) }

// localDir is where the containers of an application share files.
func (a *application) localDir(as *account.Account) string {
	if as == nil {
		return a.dir
	}
	return filepath.Join(a.dir, sharedName)
}

func (c *container) localDir() string { return c.app.localDir(c.account) }

// makeFolders makes a container's working and log folders, which stay the node's until they are filled.
func (n *Node) makeFolders(c *container) error {
	for _, dir := range []string{c.workDir(), n.logDir(c.id)} {
		if err := makeDir(dir); err != nil {
			return err
		}
		for above := filepath.Dir(dir); c.account != nil && above != n.options.DataDir; above = filepath.Dir(above) {
			if err := os.Chmod(above, account.PassMode); err != nil {
				return err
			}
		}
	}
	if c.account == nil {
		return nil
	}
	return errors.Join(makeDir(c.localDir()), os.Lchown(c.localDir(), int(c.account.UID), int(c.account.GID)))
}

func (n *Node) logDir(id cluster.ContainerID) string {
	return filepath.Join(n.options.DataDir, logsName, id.Attempt.App.String(), id.String())
}

// application returns the folder's record, making one if need be. The caller holds n.mu.
func (n *Node) application(id cluster.AppID, user string) *application {
	if app := n.apps[id]; app != nil {
		return app
	}
	// A comma would split LOCAL_DIRS; a leading dot could climb out.
	folder := cmp.Or(url.QueryEscape(user), "%")
	if rest, dotted := strings.CutPrefix(folder, "."); dotted {
		folder = "%2E" + rest
	}
	return n.addApplication(id, user, filepath.Join(n.options.DataDir, usersName, folder, appsName, id.String()))
}

func (n *Node) addApplication(id cluster.AppID, user, dir string) *application {
	n.apps[id] = &application{id: id, user: user, dir: dir, files: n.cache.Application(id.String())}
	return n.apps[id]
}

func (n *Node) findApplications() {
	dirs, _ := fs.Glob(os.DirFS(n.options.DataDir), usersName+"/*/"+appsName+"/*")
	for _, dir := range dirs {
		if id, err := cluster.ParseAppID(filepath.Base(dir)); err == nil {
			user, _ := url.QueryUnescape(strings.Split(dir, "/")[1]) // The folder of no user does not unescape.
			n.addApplication(id, user, filepath.Join(n.options.DataDir, dir))
		}
	}
}

// applicationClosed reports whether launches for an application come too late. The caller holds n.mu.
func (n *Node) applicationClosed(id cluster.AppID) bool {
	if app := n.apps[id]; app != nil {
		return app.closed
	}
	mark, _ := n.store.Ended(id.String())
	return mark != nil
}

// closeApplication stops what is left of an application and then removes its folder. The caller holds n.mu.
func (n *Node) closeApplication(id cluster.AppID, report bool) {
	app := n.application(id, "")
	app.closed, app.report = true, app.report || report
	n.unkept.add(id, 0)
	if app.containers > 0 {
		for _, c := range n.containers {
			if c.app == app {
				n.stop(c, &api.Stop{Reason: api.ExitReason_EXIT_REASON_APPLICATION_ENDED, Requester: n.ID(), Diagnostics: "its application has ended"})
			}
		}
	}
	n.removeIfUnused(app)
}

// removeIfUnused removes a closed application's folder, in the background. The caller holds n.mu.
func (n *Node) removeIfUnused(app *application) {
	if n.closed || !app.closed || app.removing || app.containers > 0 {
		return
	}
	app.removing = true
	n.tasks.Go(func() {
		app.files.Remove()
		n.remove(app.dir)
		now := time.Now()
		_ = os.Chtimes(filepath.Join(n.options.DataDir, logsName, app.id.String()), now, now) // Retention starts here.

		change := store.Change{ID: app.id.String(), Record: []byte("closed"), KeepUntil: now.Add(refusalMemory), At: uptime.Now(), Unhurried: true}
		if n.store.Write(change).Wait(n.ctx) != nil {
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.apps, app.id)
		if app.report {
			n.store.Write(store.Change{At: change.At, Unhurried: true, Transition: encode(&api.Transition{
				Body: &api.Transition_Cleaned_{Cleaned: &api.Transition_Cleaned{ApplicationId: app.id.String()}},
			})})
		}
	})
}

// remove deletes a folder, even if a container took away the owner's rights in it.
func (n *Node) remove(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		// Root needs no rights, and a user could swap the folder for a link.
		if entry != nil && entry.IsDir() && os.Geteuid() != 0 {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(dir); err != nil {
		n.options.Logger.Error("cannot remove a folder", "error", err)
	}
}
