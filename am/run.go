package am

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/clew/clew/api"
)

// Run is a master's whole life: it registers, does the work, and finishes the application. That has
// succeeded if work returns nil, and has failed with work's error otherwise. If ctx or the attempt ends
// first, or the process gets SIGTERM, Run returns an error without finishing, and leaves the containers
// to the next attempt. The process should then exit with a status other than 0.
func Run(ctx context.Context, options Options, work func(context.Context, *Master) error) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	master, err := Register(ctx, options)
	if err != nil {
		return err
	}
	defer master.Close()
	err = work(ctx, master)
	switch {
	case errors.Is(context.Cause(master.life), ErrClosed): // The work has finished it, or chose not to.
		return err
	case err == nil:
		return master.Finish(ctx, api.FinalStatus_FINAL_STATUS_SUCCEEDED, "")
	case ctx.Err() != nil || master.life.Err() != nil:
		return fmt.Errorf("the attempt was cut short: %w", err)
	}
	return master.Finish(ctx, api.FinalStatus_FINAL_STATUS_FAILED, err.Error())
}
