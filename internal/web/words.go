package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

func appLink(id string) string       { return "/cluster/app/" + url.PathEscape(id) }
func containerLink(id string) string { return "/cluster/container/" + url.PathEscape(id) }
func nodeLink(id string) string      { return "/cluster/node/" + url.PathEscape(id) }

// number writes a whole number of any type, which is how templates hand it over, with its thousands apart.
func number(n any) string {
	digits := fmt.Sprint(n)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func count(n any, noun string) string {
	if digits := number(n); digits != "1" {
		return digits + " " + noun + "s"
	}
	return "1 " + noun
}

// figure writes an amount with about three digits.
func figure(amount float64) string {
	switch {
	case amount >= 99.95:
		return number(int64(math.Round(amount)))
	case amount > 0 && amount < 0.001:
		return "<0.001"
	}
	return strconv.FormatFloat(amount, 'g', 3, 64)
}

func memory(mb int64) string { return megabytes(float64(mb)) }

func megabytes(amount float64) string {
	units := []string{"MB", "GB", "TB", "PB"}
	for ; amount >= 1024 && len(units) > 1; units = units[1:] {
		amount /= 1024
	}
	return figure(amount) + " " + units[0]
}

func size(r *api.Resource) string {
	parts := []string{memory(r.GetMemoryMb()), count(r.GetVcores(), "vcore")}
	for _, name := range slices.Sorted(maps.Keys(r.GetNamed())) {
		parts = append(parts, number(r.GetNamed()[name])+" "+name)
	}
	return strings.Join(parts, ", ")
}

// length writes a length of time in its two largest units.
func length(ms int64) string {
	switch s := ms / 1000; {
	case s < 1:
		return fmt.Sprintf("%d ms", max(0, ms))
	case s < 10:
		return fmt.Sprintf("%d.%d s", s, ms%1000/100)
	case s < 60:
		return fmt.Sprintf("%d s", s)
	case s < 3600:
		return fmt.Sprintf("%d min %d s", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%d h %d min", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%d d %d h", s/86400, s%86400/3600)
	}
}

// between is the length of something that may not have ended.
func between(startedMs, endedMs, nowMs int64) string {
	return length(cmp.Or(endedMs, nowMs) - startedMs)
}

func instant(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.999Z") }

// utc is a time as it reads until the script has put it in the viewer's zone.
func utc(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02 15:04:05 UTC") }

// word returns "Nodes full" for WAIT_REASON_NODES_FULL.
func word(value protoreflect.Enum) string { return capital(render.Enum(value)) }

func capital(name string) string {
	return strings.ToUpper(name[:1]) + strings.ToLower(strings.ReplaceAll(name[1:], "_", " "))
}

// brief fits diagnostics into a row.
func brief(diagnostics string) string {
	return text.Line(strings.Join(strings.Fields(text.Cut(diagnostics, 400)), " "))
}

// fragment is a piece of a text, which may be a link.
type fragment struct{ Text, Link string }

var ids = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(application|container)_e?\d+(_\d+)+\b`) })

// linked splits a text at the ids in it.
func linked(words string) (fragments []fragment) {
	from := 0
	for _, at := range ids().FindAllStringIndex(words, -1) {
		id := words[at[0]:at[1]]
		fragments, from = append(fragments, fragment{Text: words[from:at[0]]}, fragment{id, pageOf(id)}), at[1]
	}
	return append(fragments, fragment{Text: words[from:]})
}
