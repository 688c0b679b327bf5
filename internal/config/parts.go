package config

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// parts has, for each of the narrow refreshes of `yarn rmadmin`, the beginnings of its keys and what they set.
var parts = map[api.SettingsPart]struct {
	keys []string
	take func(into, from *api.Config)
}{
	api.SettingsPart_SETTINGS_PART_ADMIN_ACL: {
		[]string{"yarn.admin.acl"}, func(into, from *api.Config) { into.AdminAcl = from.GetAdminAcl() },
	},
	api.SettingsPart_SETTINGS_PART_USER_GROUPS: {
		[]string{"hadoop.user.group.static.mapping.overrides"}, func(into, from *api.Config) { into.UserGroups = from.GetUserGroups() },
	},
	api.SettingsPart_SETTINGS_PART_PROXY_USERS: {
		[]string{proxyPrefix}, func(into, from *api.Config) { into.ProxyUsers = from.GetProxyUsers() },
	},
	api.SettingsPart_SETTINGS_PART_MAX_PRIORITY: {
		[]string{"yarn.cluster.max-application-priority"}, func(into, from *api.Config) { into.MaxPriority = from.GetMaxPriority() },
	},
}

// TakePart returns the configuration before, with one part as it was read from the files. It returns nil for an unknown part.
func TakePart(before, read *api.Config, which api.SettingsPart) *api.Config {
	part, known := parts[which]
	if !known {
		return nil
	}
	belongs := func(key, _ string) bool {
		return slices.ContainsFunc(part.keys, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	after := proto.CloneOf(before)
	part.take(after, read)
	if maps.DeleteFunc(after.Settings, belongs); after.Settings == nil {
		after.Settings = map[string]string{}
	}
	for key, value := range read.GetSettings() {
		if belongs(key, value) {
			after.Settings[key] = value
		}
	}
	return after
}
