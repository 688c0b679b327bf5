package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const legacyMappingsKey = capacityPrefix + "queue-mappings"

var placementVariables = []string{"%user", "%primary_group", "%secondary_group", "%application", "%specified"}

// mapper turns the Capacity scheduler's mappings into placement rules.
type mapper struct {
	*reader
	index        queueIndex
	override     bool
	defaultQueue string
}

func (r capacityReader) readMappings() {
	m := &mapper{reader: r.reader, index: indexQueues(r.cluster.Root), defaultQueue: defaultQueue}
	m.override = r.get(capacityPrefix + "queue-mappings-override.enable").boolean(false)
	if named := m.index.byName["default"]; len(named) == 1 {
		m.defaultQueue = named[0].Path
	}
	last := lastRule(m.defaultQueue, true)
	switch format := r.get(capacityPrefix + "mapping-rule-format"); strings.ToLower(format.trimmed("legacy")) {
	case "legacy":
		m.readLegacy(r.get(legacyMappingsKey))
	case "json":
		m.readJSON(format)
	default:
		format.refuse("is not a format; write legacy or json")
	}
	r.cluster.PlacementRules = append(r.cluster.PlacementRules, specifiedRule(true), last)
}

func (m *mapper) readLegacy(s setting) {
	for _, mapping := range conf.SplitList(s.text) {
		if mapping == "" {
			continue
		}
		parts := strings.Split(mapping, ":")
		for i := range parts {
			parts[i] = conf.Trim(parts[i])
		}
		if len(parts) != 3 || parts[0] != "u" && parts[0] != "g" || parts[1] == "" {
			s.failf("%q is not a mapping; write u:USER:QUEUE or g:GROUP:QUEUE, with commas between them", conf.Shorten(mapping))
			continue
		}
		rule := &api.PlacementRule{
			Match: &api.Acl{}, Queue: parts[2], Create: true, Source: mapping,
			Fallback: api.PlacementFallback_PLACEMENT_FALLBACK_DEFAULT_QUEUE,
		}
		switch {
		case parts[0] == "g":
			rule.Match.Groups = parts[1:2]
		case parts[1] == "%user":
			rule.Match.Everyone = true
		default:
			rule.Match.Users = parts[1:2]
		}
		m.add(s, rule)
	}
}

type jsonRule struct {
	Type, Matches, Policy, ParentQueue, FallbackResult, Value, CustomPlacement string
	Create                                                                     *bool
}

var (
	jsonTargets = map[string]string{
		"user": "%user", "primaryGroup": "%primary_group", "secondaryGroup": "%secondary_group", "applicationName": "%application",
		"primaryGroupUser": "%primary_group.%user", "secondaryGroupUser": "%secondary_group.%user",
	}
	jsonFallbacks = map[string]api.PlacementFallback{
		"skip":         api.PlacementFallback_PLACEMENT_FALLBACK_PASS,
		"placeDefault": api.PlacementFallback_PLACEMENT_FALLBACK_DEFAULT_QUEUE,
		"reject":       api.PlacementFallback_PLACEMENT_FALLBACK_REJECT,
	}
)

func (m *mapper) readJSON(format setting) {
	s := m.get(capacityPrefix + "mapping-rule-json")
	if !s.found {
		if s = m.get(capacityPrefix + "mapping-rule-json-file"); !s.found {
			format.warnf("there are no rules; set %smapping-rule-json or mapping-rule-json-file", capacityPrefix)
			return
		}
		data, ok := s.namedFile()
		if !ok {
			return
		}
		if s.text = string(conf.DecodeText(data)); !utf8.ValidString(s.text) {
			s.refuse("is not UTF-8 text; save it as UTF-8")
			return
		}
		m.record(s.Key+" (content)", s.text)
	}
	var document struct{ Rules []jsonRule }
	decoder := json.NewDecoder(strings.NewReader(s.text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&document); err != nil || decoder.More() {
		s.failf(`the rules are not valid JSON (%s); write {"rules": [{"type": "user", "matches": "*", "policy": "user"}]}`,
			conf.Shorten(fmt.Sprint(cmp.Or(err, errTrailingText))))
		return
	}
	for i, rule := range document.Rules {
		if problem := m.addJSON(s, i+1, rule); problem != "" {
			s.failf("rule %d: %s", i+1, problem)
		}
	}
}

var errTrailingText = errors.New("text follows the closing brace")

// addJSON returns what is wrong with the rule, if anything.
func (m *mapper) addJSON(s setting, number int, j jsonRule) string {
	rule := &api.PlacementRule{Match: &api.Acl{}, Source: fmt.Sprintf("rule %d: %s %s, policy %s", number, j.Type, j.Matches, j.Policy)}
	switch {
	case j.Matches == "":
		return `it has no "matches"; give a name, or * for every user`
	case j.Type == "user" && j.Matches == "*", j.Type == "application" && j.Matches == "*":
		rule.Match.Everyone = true
	case j.Type == "user":
		rule.Match.Users = []string{j.Matches}
	case j.Type == "group" && j.Matches != "*":
		rule.Match.Groups = []string{j.Matches}
	case j.Type == "application":
		rule.Match.Everyone, rule.ApplicationName = true, j.Matches
	default:
		return `the type is unknown, or a group matches *; write "type" as user, group or application`
	}
	switch target, known := jsonTargets[j.Policy]; {
	case known && j.ParentQueue != "":
		rule.Queue = j.ParentQueue + "." + target
	case known:
		rule.Queue = target
	case j.Policy == "specified":
		rule.Queue = "%specified"
	case j.Policy == "defaultQueue":
		rule.Queue = cmp.Or(j.Value, m.defaultQueue)
	case j.Policy == "custom":
		rule.Queue = strings.ReplaceAll(j.CustomPlacement, "%default", m.defaultQueue)
	case j.Policy == "reject":
		rule.Reject, rule.OnlyIfUnspecified = true, !m.override
		m.addRule(s, rule)
		return ""
	case j.Policy == "setDefaultQueue":
		if !rule.Match.Everyone || rule.ApplicationName != "" || strings.Contains(j.Value, "%") {
			return `clew supports setDefaultQueue only with "matches": "*" and a fixed queue; use a last rule with the policy custom for these users`
		}
		m.defaultQueue = m.fullPath(s, j.Value, true)
		return ""
	default:
		return `the policy is unknown; write "policy" as specified, reject, defaultQueue, user, primaryGroup, secondaryGroup, primaryGroupUser, secondaryGroupUser, applicationName, setDefaultQueue or custom`
	}
	if rule.Fallback = jsonFallbacks[cmp.Or(j.FallbackResult, "skip")]; rule.Fallback == 0 {
		return `the fallback is unknown; write "fallbackResult" as skip, placeDefault or reject`
	}
	rule.Create = j.Create == nil || *j.Create
	m.add(s, rule)
	return ""
}

func (m *mapper) add(s setting, rule *api.PlacementRule) {
	rule.Queue = m.fullPath(s, rule.Queue, rule.Create)
	rule.CreateParents, rule.OnlyIfUnspecified = rule.Create, !m.override
	if rule.Fallback == api.PlacementFallback_PLACEMENT_FALLBACK_DEFAULT_QUEUE {
		rule.DefaultQueue = m.defaultQueue
	}
	m.addRule(s, rule)
}

// fullPath resolves a target that starts with a short name, and checks as much of it as holds no variable.
func (m *mapper) fullPath(s setting, target string, create bool) string {
	shown := conf.Shorten(target)
	parts := strings.Split(target, ".")
	for _, part := range parts {
		if part == "" || strings.Contains(part, "%") && !slices.Contains(placementVariables, part) {
			s.failf("the target %q is not a queue's path; join names or %s by dots", shown, strings.Join(placementVariables, ", "))
			return target
		}
	}
	fixed := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, "%") })
	if fixed == 0 {
		return target
	}
	if named := m.index.byName[parts[0]]; parts[0] != "root" {
		switch {
		case len(named) == 1:
			parts[0] = named[0].Path
		case len(named) > 1 && m.index.byPath["root."+parts[0]] == nil:
			s.failf("the target %q may mean %s or %s; write its full path", shown, named[0].Path, named[1].Path)
			return target
		default:
			parts[0] = "root." + parts[0]
		}
	}
	path := strings.Join(parts, ".")
	if fixed > 0 {
		if above := strings.Join(parts[:fixed], "."); !m.index.resolve(above, true).GetParent() {
			s.failf("the target %q needs the parent queue %s; declare it with queues under it, or let it make them on demand", shown, conf.Shorten(above))
		}
	} else if q := m.index.resolve(path, false); q == nil || q.Path == "" && !create {
		s.failf("the target %q does not exist; declare that queue, or correct the mapping", shown)
	} else if q.Parent {
		s.failf("the target %q is a parent queue; name a leaf under it", shown)
	}
	return path
}
