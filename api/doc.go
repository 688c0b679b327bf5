// Package api holds the events of clew's log and the messages of its five protocols: client to
// manager, administrator to manager, master to manager, node to manager, and master to node. The
// definitions, with the rules of each protocol, are in api/proto. Package apiconnect has the services.
package api
