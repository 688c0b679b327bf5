package conf

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The errors of this file complete a sentence that begins with the value, and never hold the value themselves.

// Trim removes what Java's String.trim does: blanks and control characters, but not a no-break space.
func Trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' })
}

// ParseInt reads a decimal or 0x-prefixed whole number.
func ParseInt(s string) (int64, error) {
	s = strings.ToLower(Trim(s))
	base := 10
	if digits, ok := strings.CutPrefix(s, "0x"); ok {
		s, base = digits, 16
	} else if digits, ok := strings.CutPrefix(s, "-0x"); ok {
		s, base = "-"+digits, 16
	}
	n, err := strconv.ParseInt(s, base, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("is too large; write a smaller number")
	}
	if err != nil {
		return 0, errors.New("is not a whole number; write digits only, with no unit, point or separator")
	}
	return n, nil
}

var decimal = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[fFdD]?$`)

// ParseFloat reads a finite decimal number as Java writes one.
func ParseFloat(s string) (float64, error) {
	if m := decimal.FindStringSubmatch(Trim(s)); m != nil {
		if f, err := strconv.ParseFloat(m[1], 64); err == nil {
			return f, nil
		}
	}
	return 0, errors.New("is not a number; write one such as 50 or 0.5, with no percent sign or comma")
}

// ParseBool reads true or false in any case. Hadoop takes the default for anything else.
func ParseBool(s string) (value, ok bool) {
	s = strings.ToLower(Trim(s))
	return s == "true", s == "true" || s == "false"
}

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

// ParseDuration reads a whole number and a unit. A bare number is in the unit given.
func ParseDuration(s string, bare time.Duration) (time.Duration, error) {
	s = strings.ToLower(Trim(s))
	digits := strings.TrimRight(s, "numshd")
	unit, known := bare, true
	if digits != s {
		unit, known = durationUnits[s[len(digits):]]
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || !known {
		return 0, errors.New("is not a duration; write a whole number and ns, us, ms, s, m, h or d, such as 90s")
	}
	if most := math.MaxInt64 / int64(unit); n > most || n < -most {
		return 0, errors.New("is too long; write a shorter time")
	}
	return time.Duration(n) * unit, nil
}

// ParseSize reads a number of bytes, with an optional k, m, g, t, p or e for a power of 1024.
func ParseSize(s string) (int64, error) {
	s = strings.ToLower(Trim(s))
	shift := 0
	if s != "" {
		if power := strings.IndexByte("kmgtpe", s[len(s)-1]) + 1; power > 0 {
			s, shift = s[:len(s)-1], 10*power
		}
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64>>shift {
		return 0, errors.New("is not a size; write a whole number and k, m, g or t, such as 100m")
	}
	return n << shift, nil
}

var listSeparator = regexp.MustCompile(`\s*[,\n]\s*`)

// SplitList splits at commas and line breaks, and trims the items. Empty items at the end vanish.
func SplitList(s string) []string {
	items := listSeparator.Split(Trim(s), -1)
	for len(items) > 0 && items[len(items)-1] == "" {
		items = items[:len(items)-1]
	}
	return items
}

// SplitCommas splits at commas only, trims the items and drops the empty ones.
func SplitCommas(s string) []string {
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		if item = Trim(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ACL is an access control list.
type ACL struct {
	Everyone      bool
	Users, Groups []string
	// Doubtful means that a blank stands where it probably was not meant to divide users from groups.
	Doubtful bool
}

// ParseACL reads "user1,user2 group1,group2". The first blank divides the two lists.
func ParseACL(s string) ACL {
	users, groups, _ := strings.Cut(s, " ")
	if Trim(users) == "*" || Trim(groups) == "*" {
		return ACL{Everyone: true}
	}
	empty := func(name string) bool { return name == "" }
	acl := ACL{Users: slices.DeleteFunc(SplitList(users), empty), Groups: slices.DeleteFunc(SplitList(groups), empty)}
	indented := len(acl.Users) == 0 && (users != "" || groups != strings.TrimLeft(groups, " \t\n"))
	acl.Doubtful = len(acl.Groups) > 0 && (indented || strings.HasSuffix(users, ",") || strings.HasPrefix(groups, ",")) ||
		slices.ContainsFunc(acl.Groups, func(g string) bool { return strings.Contains(g, " ") })
	return acl
}

var unitFactors = map[string]*big.Rat{
	"p": big.NewRat(1, 1e12), "n": big.NewRat(1, 1e9), "u": big.NewRat(1, 1e6), "m": big.NewRat(1, 1e3), "": big.NewRat(1, 1),
	"k": big.NewRat(1e3, 1), "M": big.NewRat(1e6, 1), "G": big.NewRat(1e9, 1), "T": big.NewRat(1e12, 1), "P": big.NewRat(1e15, 1),
	"Ki": big.NewRat(1<<10, 1), "Mi": big.NewRat(1<<20, 1), "Gi": big.NewRat(1<<30, 1), "Ti": big.NewRat(1<<40, 1), "Pi": big.NewRat(1<<50, 1),
}

// Units lists the units of a resource, for messages.
const Units = "p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti or Pi"

// KnownUnit reports whether a resource may have this unit. The empty unit is known.
func KnownUnit(unit string) bool { return unitFactors[unit] != nil }

var quantity = regexp.MustCompile(`^(\d+) ?([A-Za-z]*)$`)

// ParseQuantity reads an amount of a resource, such as 4Gi, and converts it to a known unit, rounding down.
// A number without a unit is in the unit bare.
func ParseQuantity(s, bare, to string) (int64, error) {
	m := quantity.FindStringSubmatch(Trim(s))
	if m == nil || !KnownUnit(m[2]) {
		return 0, errors.New("is not an amount; write a whole number, and after it, if you like, " + Units)
	}
	unit := m[2]
	if unit == "" {
		unit = bare
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	exact := big.NewRat(n, 1)
	exact.Quo(exact.Mul(exact, unitFactors[unit]), unitFactors[to])
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	if err != nil || !whole.IsInt64() {
		return 0, errors.New("is too large; write a smaller amount")
	}
	return whole.Int64(), nil
}
