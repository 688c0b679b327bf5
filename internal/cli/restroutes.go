package cli

import (
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/proxy"
	"github.com/clew/clew/internal/hadoop/rest"
)

// restRoutes gives a manager YARN's REST API, and its proxy to masters' pages.
func restRoutes(manager *adapter.Manager) error {
	loaded, err := config.Load(manager.ConfDir)
	if err != nil {
		return err
	}
	rest.MountCluster(manager, loaded.Web.Anonymous)
	return proxy.Mount(manager, loaded.Web)
}
