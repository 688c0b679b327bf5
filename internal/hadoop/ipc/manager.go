// Package ipc serves YARN's own protocols, so that Java's clients and masters run unchanged: those of
// clients, masters and administrators on a manager, and container management on a node. It translates
// each call into clew's, and keeps nothing between two.
package ipc

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
)

const (
	clientProtocol = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	masterProtocol = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	nodeProtocol   = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
	adminProtocol  = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"
	haProtocol     = "org.apache.hadoop.ha.HAServiceProtocol"
)

type manager struct {
	*adapter.Manager
	units units
}

// OnManager opens the ports that the manager's configuration names.
func OnManager(seam *adapter.Manager) error {
	loaded, err := config.Load(seam.ConfDir)
	if err != nil {
		return err
	}
	counter, err := seam.Meter.Int64Counter("clew.hadoop.unknown_calls", metric.WithDescription("Calls in Hadoop's RPC for which clew has no method."))
	if err != nil {
		return err
	}
	unknown := newUnknownCalls(seam.Logger, func(name unknownName) {
		counter.Add(context.Background(), 1, metric.WithAttributes(attribute.String("protocol", name.protocol), attribute.String("method", name.method)))
	})
	m := manager{seam, loaded.Hadoop.Units}
	own := m.ownEntry(loaded.Hadoop)
	if own.Client.Listen != "" && own.Master.Listen == "" {
		m.Logger.Warn("Java masters cannot reach this manager; set yarn.resourcemanager.hostname, or " + own.Master.Key)
	}
	serving := func(protocols map[string]hrpc.Protocol, admit func(hrpc.Caller) error) *hrpc.Server {
		return &hrpc.Server{Protocols: protocols, Redeem: m.redeem, Admit: admit, Around: m.around, OnUnknown: unknown.count, Logger: m.Logger}
	}
	admin := serving(map[string]hrpc.Protocol{adminProtocol: m.adminMethods(), haProtocol: m.haMethods()}, m.admitAdministrator)
	admin.Redeem = nil
	m.open(own.Client, serving(map[string]hrpc.Protocol{clientProtocol: m.clientMethods()}, m.admitClient))
	m.open(own.Master, serving(map[string]hrpc.Protocol{masterProtocol: m.masterMethods()}, admitMaster))
	m.open(own.Admin, admin)
	return nil
}

func (m manager) admitClient(caller hrpc.Caller) error {
	if caller.Token == "" && !m.SimpleAuth {
		return throw(classDenied, "this cluster needs a token for the address that was dialled; "+
			"set HADOOP_TOKEN_FILE_LOCATION to a file from `clew token --user NAME --hadoop FILE`")
	}
	return nil
}

func admitMaster(caller hrpc.Caller) error {
	if caller.Token == "" {
		return throw(classDenied, "this port is for masters, which show the %s of their container", credentials.KindMaster)
	}
	return nil
}

func (m manager) admitAdministrator(hrpc.Caller) error {
	if !m.SimpleAuth {
		return throw(classDenied, "this cluster needs a token, and Hadoop's admin protocol cannot carry one; use `clew rmadmin`, which takes the same options")
	}
	return nil
}

func (m manager) redeem(identifier []byte, knows func([]byte) bool) (string, error) {
	token, ok := credentials.Redeem(identifier, m.Guard.Live(), knows)
	if !ok {
		return "", m.refuseToken(errors.New("the token is not one of this cluster's, or its key has been retired; ask an administrator for one from `clew token`"))
	}
	if _, err := m.Guard.Verify(token, time.Now()); err != nil { // Or its holder would be let to send large frames.
		return "", m.refuseToken(err)
	}
	return token, nil
}

// refuseToken is final only on the leader: a standby may not have read of the token's key yet.
func (m manager) refuseToken(why error) error {
	if state := m.serviceState(); !state.GetActive() {
		return throw(classStandby, "%s", state.GetNotReady())
	}
	return throw(hrpc.ClassInvalidToken, "%v", why)
}

func (m manager) serviceState() *api.GetServiceStateResponse {
	state, _ := adapter.Call(context.Background(), m.Admin.GetServiceState, &api.GetServiceStateRequest{}) // It never fails.
	return state
}

// around authenticates each call afresh, so that a token which ends also ends on an open connection.
func (m manager) around(ctx context.Context, caller hrpc.Caller, call func(context.Context) error) error {
	ctx, _, leave, err := m.Admit(ctx, adapter.Credentials{Token: caller.Token, User: caller.User, ProxyFor: caller.ProxyFor, Remote: caller.Remote})
	if err != nil {
		return m.refuseToken(err)
	}
	defer leave()
	return patiently(ctx, call, classRetry)
}
