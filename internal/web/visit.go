package web

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
)

// visit is one request for a page. Templates see its exported fields and methods.
type visit struct {
	*Site
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context // Calls that are made with it are the viewer's.
	query url.Values

	User string // Empty until the viewer is admitted.
	// Anonymous is set if the viewer gave no name, under simple authentication.
	Anonymous bool
	Title     string
	// Section is the path of the tab that the page belongs to.
	Section string
	// RefreshMs is how often the page updates itself, or 0.
	RefreshMs int
	// AtMs is the past moment that the page shows, or 0.
	AtMs int64
}

// How often pages update themselves: those of the present, and those that sum or search history.
const (
	liveMs = 2000
	slowMs = 10000
)

// Param returns a value of the page's query.
func (v *visit) Param(name string) string { return strings.TrimSpace(v.query.Get(name)) }

// Path is the page's own, with no query.
func (v *visit) Path() string { return v.r.URL.EscapedPath() }

// With returns the page's address with some values changed, given as names and values in turn. An empty value is removed.
func (v *visit) With(changes ...string) string {
	return address(v.Path(), maps.Clone(v.query), changes)
}

// Then returns another page's address, at the same moment as this one.
func (v *visit) Then(path string, values ...string) string {
	query := url.Values{"span": {v.Param("span")}}
	if v.AtMs != 0 {
		query.Set("at", instant(v.AtMs))
	}
	return address(path, query, values)
}

func link(path string, values ...string) string { return address(path, url.Values{}, values) }

// readable undoes escapes that a query does not need, for those who read an address that was shared.
var readable = strings.NewReplacer("%3A", ":", "%2F", "/")

func address(path string, query url.Values, changes []string) string {
	for pair := range slices.Chunk(changes, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(name string, _ []string) bool { return query.Get(name) == "" })
	if len(query) == 0 {
		return path
	}
	return path + "?" + readable.Replace(query.Encode())
}

// choice is one of a row of links, of which one leads to the page as it is.
type choice struct {
	Label, Link string
	Current     bool
}

// Tabs are the links at the top of every page.
func (v *visit) Tabs() []choice {
	tabs := []choice{
		{Label: "Cluster", Link: v.Then(homePath)}, {Label: "Applications", Link: appsPath}, {Label: "Queues", Link: v.Then(queuesPath)},
		{Label: "Nodes", Link: v.Then(nodesPath)}, {Label: "Usage", Link: usagePath}, {Label: "Audit", Link: auditPath},
	}
	for i, tab := range tabs {
		path, _, _ := strings.Cut(tab.Link, "?")
		tabs[i].Current = path == v.Section
	}
	return tabs
}

// option is a value that a parameter may have, in either case.
type option[T any] struct {
	key, label string
	value      T
}

// choose returns the option that a parameter names, or else the usual one, and links to all of them.
func choose[T any](v *visit, name, usual string, options []option[T]) (chosen T, links []choice, _ error) {
	var keys []string
	key := cmp.Or(v.Param(name), usual)
	for _, o := range options {
		current := strings.EqualFold(o.key, key)
		if current {
			chosen = o.value
		}
		keys, links = append(keys, o.key), append(links, choice{o.label, v.With(name, o.key, "page", ""), current})
	}
	if !slices.ContainsFunc(links, func(c choice) bool { return c.Current }) {
		return chosen, nil, invalid("%s cannot be %.100q; give one of %s", name, key, strings.TrimPrefix(strings.Join(keys, ", "), ", "))
	}
	return chosen, links, nil
}

// pager leads through a list that comes in pages.
type pager struct{ First, Next string }

func (v *visit) pager(nextToken string) (p pager) {
	if v.Param("page") != "" {
		p.First = v.With("page", "")
	}
	if nextToken != "" {
		p.Next = v.With("page", nextToken)
	}
	return p
}

// listOf returns a filter of one value, or of none for "".
func listOf(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

func (v *visit) refreshing() bool { return v.r.Header.Get(refreshHeader) != "" }

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// leave redirects to where a page's script cannot follow.
func (v *visit) leave(status int, to string) {
	if v.refreshing() {
		v.w.Header().Set(reloadHeader, "1")
		return
	}
	http.Redirect(v.w, v.r, to, status)
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, format, args...)
}

// pageOfList is for a list that the manager gives whole. A page that it has shrunk away from gives its last.
func pageOfList[T any](v *visit, all []T, size int) ([]T, pager, error) {
	page, err := strconv.Atoi(cmp.Or(v.Param("page"), "1"))
	if err != nil || page < 1 {
		return nil, pager{}, invalid("page cannot be %.100q; give a number from 1", v.Param("page"))
	}
	last := max(1, (len(all)+size-1)/size)
	if page >= last {
		return all[(last-1)*size:], v.pager(""), nil
	}
	return all[(page-1)*size : page*size], v.pager(strconv.Itoa(page + 1)), nil
}
