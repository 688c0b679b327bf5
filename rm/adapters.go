package rm

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/rm/internal/server"
)

func (m *Manager) plugIn(options Options, routes *server.Server, mux *rpc.Mux, meter metric.Meter) error {
	seam := routes.ForAdapters()
	seam.Mux, seam.URL, seam.AllowInsecure = mux, m.url, options.AllowInsecure
	seam.Meter = meter
	seam.Go = func(work func(context.Context) error) { m.work(func() error { return work(m.ctx) }) }
	for _, plug := range options.Adapters {
		if err := plug(seam); err != nil {
			return err
		}
	}
	return nil
}
