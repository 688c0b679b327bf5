// Package leader runs a manager's part in the log: it follows until it may lead, and then drives a
// core.Core on one goroutine, with one commit in flight and every reply held until its commit wins.
package leader
