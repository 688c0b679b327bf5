package auth

import (
	"net/netip"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const maxNameBytes = 256

// CheckUser refuses what cannot be a user's name. A token is one such thing, so it is never quoted or logged as one.
func CheckUser(name string) error {
	if strings.HasPrefix(name, tokenPrefix) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a token is given in place of a user's name")
	}
	if name == "" || len(name) > maxNameBytes || text.Line(name) != name {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not a user's name, which is 1 to %d bytes of printable text", name, maxNameBytes)
	}
	return nil
}

// ParseHost returns the one spelling of a host's name or address that tokens and revocations use.
func ParseHost(host string) (string, error) {
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil && text.Line(host) == host && len(host) <= maxNameBytes {
		return address.Unmap().String(), nil
	}
	name := strings.ToLower(strings.TrimRight(host, "."))
	if name == "" || len(name) > maxNameBytes || strings.HasPrefix(name, tokenPrefix) && len(name) > 64 ||
		strings.ContainsFunc(name, func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789.-_", r) }) {
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.20q is not a host; give the name or address in the node's id, without the port", host)
	}
	return name, nil
}
