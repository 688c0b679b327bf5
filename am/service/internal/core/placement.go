package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// A host that takes no launch is shunned for a pause that doubles. Never for good: it may be the only one.
	firstPause = 250 * time.Millisecond
	maxPause   = 32 * time.Second
	// refusedPause is how long a refused ask rests. The limit that refused it may be raised.
	refusedPause = 30 * time.Second
)

// kind is one revision of a component. Its containers are alike, and have one ask.
type kind struct {
	component string
	revision  int32
}

func (s *slot) kind() kind { return kind{s.group.name, s.revision} }

type grant struct {
	id, node  string
	requestID int64
}

type pause struct {
	until time.Time
	times int
	why   string
}

// placement is the master's side of its conversation with the scheduler.
type placement struct {
	// asks holds what the manager has been told, less the grants since.
	asks        map[kind]*api.Ask
	lastRequest int64
	grants      []grant
	refusals    map[kind]pause
	shunned     map[string]pause // By host.
	blacklist   map[string]bool
	turns       turns
}

func newPlacement() placement {
	return placement{asks: map[kind]*api.Ask{}, refusals: map[kind]pause{}, shunned: map[string]pause{}, blacklist: map[string]bool{},
		turns: turns{tolerances: map[string]tolerance{}}}
}

func hostOf(node string) string { return cluster.NodeID(node).Host() }

func (p *placement) shun(now time.Time, node string) {
	if last := p.shunned[hostOf(node)]; !now.Before(last.until) {
		p.shunned[hostOf(node)] = pause{until: now.Add(doubled(firstPause, last.times, maxPause)), times: last.times + 1}
	}
}

func (p *placement) forgive(node string) { delete(p.shunned, hostOf(node)) }

func (p *placement) kindOf(requestID int64) (kind, *api.Ask) {
	for k, ask := range p.asks {
		if ask.GetRequestId() == requestID {
			return k, ask
		}
	}
	return kind{}, nil
}

// Granted takes a container. The next Decide launches or releases it.
func (c *Core) Granted(id, node string, requestID int64) {
	c.placement.grants = append(c.placement.grants, grant{id, node, requestID})
	if _, ask := c.placement.kindOf(requestID); ask.GetCount() > 0 {
		ask.Count--
	}
}

// AskRefused takes the manager's refusal of an ask, such as one that is too large.
func (c *Core) AskRefused(now time.Time, requestID int64, why string) {
	c.now = now
	k, ask := c.placement.kindOf(requestID)
	if ask == nil {
		return
	}
	ask.Count = 0
	why = fmt.Sprintf("the manager refuses the containers of %s: %s", k.component, why)
	switch {
	case c.step != nil && c.step.promoted && c.step.kind() == k:
		c.abandon(why)
	case !c.record.GetWasReady():
		c.end(true, "the service did not start: "+why)
	default:
		c.placement.refusals[k] = pause{until: now.Add(refusedPause), why: why}
	}
}

// place fills slots from the grants, and asks for what the others need.
func (c *Core) place(needy []*slot) {
	p := &c.placement
	for _, g := range p.grants {
		k, _ := p.kindOf(g.requestID)
		at := slices.IndexFunc(needy, func(s *slot) bool { return s.kind() == k && !c.crowded(s)[hostOf(g.node)] })
		if at < 0 {
			c.effects.Release = append(c.effects.Release, g.id)
			continue
		}
		c.launch(needy[at], g.id, g.node)
		needy, p.turns.fruitless, p.turns.ends = slices.Delete(needy, at, at+1), 0, time.Time{}
	}
	p.grants = nil
	maps.DeleteFunc(p.refusals, func(_ kind, refusal pause) bool { return c.due(refusal.until) })
	needy = slices.DeleteFunc(needy, func(s *slot) bool { return p.refusals[s.kind()].why != "" })

	needy, avoided := c.spread(needy)
	for host, pause := range p.shunned {
		if !c.due(pause.until) {
			avoided[host] = true
		}
	}
	c.setBlacklist(avoided)
	c.setAsks(needy)
}

func (c *Core) setBlacklist(hosts map[string]bool) {
	changes := map[string]bool{}
	for _, set := range []map[string]bool{hosts, c.placement.blacklist} {
		for host := range set {
			if hosts[host] != c.placement.blacklist[host] {
				changes[host] = hosts[host]
			}
		}
	}
	c.placement.blacklist, c.effects.Blacklist = hosts, changes
}

func (c *Core) setAsks(needy []*slot) {
	p := &c.placement
	counts := map[kind]int32{}
	for _, s := range needy {
		if counts[s.kind()]++; p.asks[s.kind()] == nil {
			p.lastRequest++
			p.asks[s.kind()] = &api.Ask{RequestId: p.lastRequest, Resource: s.want.GetResource(), Label: s.want.GetLabel()}
		}
	}
	for k, ask := range p.asks {
		if ask.GetCount() != counts[k] {
			ask.Count = counts[k]
			c.effects.Asks = append(c.effects.Asks, proto.CloneOf(ask))
		}
		if !slices.ContainsFunc(c.versions(), func(v *api.ServiceRecord_Version) bool { return v.GetRevisions()[k.component] == k.revision }) {
			delete(p.asks, k)
		}
	}
	slices.SortFunc(c.effects.Asks, func(a, b *api.Ask) int { return cmp.Compare(a.GetRequestId(), b.GetRequestId()) })
}
