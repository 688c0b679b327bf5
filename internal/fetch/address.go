package fetch

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// ErrForbiddenAddress is the cause of a connection that CheckAddress refused.
var ErrForbiddenAddress = errors.New("clew connects to no link-local or instance-metadata address")

// otherMetadata are the clouds' metadata services that are not link-local: AWS and Google over IPv6, Alibaba and Azure.
var otherMetadata = []string{"fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200", "168.63.129.16"}

// nat64 is the prefix under which a gateway translates IPv6 to the IPv4 address in the last four bytes.
var nat64 = [12]byte{0x00, 0x64, 0xff, 0x9b}

// CheckAddress refuses the addresses at which a cloud hands out a machine's own credentials.
func CheckAddress(address netip.AddrPort) error {
	ip := address.Addr().WithZone("").Unmap()
	if bytes := ip.As16(); [12]byte(bytes[:12]) == nat64 {
		ip = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	if ip.IsLinkLocalUnicast() || ip.IsMulticast() || slices.Contains(otherMetadata, ip.String()) {
		return fmt.Errorf("%w, such as %s", ErrForbiddenAddress, ip)
	}
	return nil
}
