package server

import (
	"cmp"
	"context"

	"github.com/clew/clew/internal/adapter"
)

// ForAdapters returns the handlers as calls in process.
func (s *Server) ForAdapters() *adapter.Manager {
	return &adapter.Manager{
		Client: clientService{s}, Admin: adminService{s}, Operator: operatorService{s}, Master: masterService{s}, Locator: locatorService{s},
		Tracker: nodeService{s}, Events: s.events, ReadLog: s.readLog,
		Admit: s.admit, Guard: s.Guard, SimpleAuth: s.SimpleAuth, ConfDir: s.ConfDir, Owner: s.Owner, Logger: s.Logger,
	}
}

func (s *Server) admit(ctx context.Context, given adapter.Credentials) (context.Context, adapter.Caller, func(), error) {
	who, bearer, err := s.authenticate(given)
	if err != nil {
		return nil, adapter.Caller{}, nil, err
	}
	ctx, end := context.WithCancelCause(context.WithValue(ctx, callerKey{}, who))
	unwatch := func() {}
	if bearer.Claims != nil {
		unwatch = s.Guard.Watch(bearer, end)
	}
	leave := func() {
		unwatch()
		end(nil)
	}
	return ctx, adapter.Caller{Kind: who.kind, Name: cmp.Or(who.proxyFor, who.subject)}, leave, nil
}
