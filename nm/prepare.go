package nm

import (
	"context"
	"encoding/base64"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/nm/internal/launch"
)

const masterTokenName = ".clew-master-token"

// prepare makes a container ready to fork, while its acceptance is being synced.
func (n *Node) prepare(ctx context.Context, c *container, request launchRequest) {
	program, err := n.stage(ctx, c, request)
	if c.accepted.Wait(ctx) != nil { // No fork before the id is durable.
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.endNow(c, launchFailure(err.Error()))
	} else if c.phase == preparing {
		c.phase, c.program = waiting, program
		c.secrets = &secrets{request.spec.GetEnvironment()}
		n.waiting = append(n.waiting, c)
		n.needSupervisor()
		n.dispatch()
	}
}

func (n *Node) stage(ctx context.Context, c *container, request launchRequest) (program launch.Program, err error) {
	if c.account, err = n.accounts.of(c.User); err != nil {
		return program, err
	}
	if err := n.makeFolders(c); err != nil {
		return program, err
	}
	if err := n.linkFiles(ctx, c, request.spec); err != nil {
		return program, err
	}
	if err := c.account.Give(c.workDir()); err != nil {
		return program, err
	}
	err = c.account.Do(func() (err error) {
		program, err = n.equip(c, request)
		return err
	})
	return program, err
}

// equip writes a container's own files and finds its program, with the container's rights.
func (n *Node) equip(c *container, request launchRequest) (launch.Program, error) {
	site := launch.Site{WorkDir: c.workDir(), LogDir: n.logDir(c.id)}
	err := checkReach(c.account, site.WorkDir, "give the node another --data")
	if err == nil && request.spec.GetBuiltin() {
		err = checkReach(c.account, n.options.Executable, "install clew elsewhere")
	}
	if err != nil {
		return launch.Program{}, err
	}
	site.Defaults = map[string]string{"HOME": site.WorkDir}
	if len(request.spec.GetShell()) > 0 {
		site.Defaults["MALLOC_ARENA_MAX"] = "4" // As in YARN, for the sake of JVMs.
	}
	maps.Copy(site.Defaults, n.whitelist)
	host, port, _ := net.SplitHostPort(n.ID())
	site.Fixed = map[string]string{
		"CONTAINER_ID": c.id.String(), "NM_HOST": host, "NM_PORT": port, "NM_HTTP_PORT": port,
		"LOCAL_DIRS": c.localDir(), "LOCAL_USER_DIRS": filepath.Dir(filepath.Dir(c.app.dir)) + "/", "LOG_DIRS": site.LogDir,
		"USER": request.grant.GetUser(), "LOGNAME": request.grant.GetUser(),
	}
	for name, service := range n.services {
		site.Fixed["NM_AUX_SERVICE_"+name] = base64.StdEncoding.EncodeToString(service.MetaData)
	}
	n.hideGPUs(site.Fixed)
	if traceparent := request.grant.GetTraceparent(); traceparent != "" {
		site.Fixed["TRACEPARENT"] = traceparent
	}
	if request.master != nil {
		if err := n.equipMaster(c, request.master, site); err != nil {
			return launch.Program{}, err
		}
	}
	spec := n.launchSpec(request.spec)
	site.Appended = n.options.AdminEnv
	switch java := len(spec.Shell) > 0; {
	case java && request.master != nil:
		spec.Credentials = credentials.ForMaster(spec.Credentials, request.master.GetMasterToken())
	case java && len(spec.Credentials) == 0:
		spec.Credentials = credentials.Empty()
	}
	return launch.Prepare(spec, site)
}

func (n *Node) equipMaster(c *container, order *api.Order_Launch, site launch.Site) (err error) {
	site.Fixed["CLEW_RM"] = strings.Join(n.options.Managers, ",")
	// A master must trust the managers' certificates as this node does.
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value := os.Getenv(name); value != "" {
			site.Fixed[name] = value
		}
	}
	site.Fixed["APP_SUBMIT_TIME_ENV"] = strconv.FormatInt(order.GetSubmittedMs(), 10)
	site.Fixed["APPLICATION_WEB_PROXY_BASE"] = "/proxy/" + c.id.Attempt.App.String()
	site.Fixed["CLEW_MASTER_TOKEN_FILE"], err = launch.WriteFile(site.WorkDir, masterTokenName, []byte(order.GetMasterToken()+"\n"))
	return err
}

// makeDir costs one system call when the parent exists, as it does for all but an application's first container.
func makeDir(dir string) error {
	if os.Mkdir(dir, 0o700) == nil {
		return nil
	}
	return os.MkdirAll(dir, 0o700)
}
