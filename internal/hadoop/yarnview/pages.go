package yarnview

import (
	"net/url"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// In this file, base is a manager's URL with no slash at its end.

// ProxyPath is where the manager shows a master's own pages. Masters know it as APPLICATION_WEB_PROXY_BASE.
func ProxyPath(applicationID string) string { return "/proxy/" + applicationID }

// AppPage returns the address of the manager's page about an application.
func AppPage(base, applicationID string) string { return base + "/cluster/app/" + applicationID }

// LogsURL returns the address of a container's logs. It is on the manager, which finds them wherever they are.
func LogsURL(base, containerID, user string) string {
	return base + "/node/containerlogs/" + containerID + "/" + url.PathEscape(user)
}

// TrackingURL returns the address that YARN hands out for an application: the proxy's, or the manager's own
// page if it ended with no word from its master.
func TrackingURL(base string, app *api.Application) string {
	if cluster.Finished(app) && app.GetState() != api.ApplicationState_APPLICATION_STATE_FINISHED {
		return AppPage(base, app.GetId())
	}
	return base + ProxyPath(app.GetId()) + "/"
}
