package scheduler

import (
	"slices"
	"strings"

	"github.com/clew/clew/api"
)

// User is who makes a request.
type User struct {
	Name      string
	Groups    []string // The primary one first.
	Proxy     string   // The user who calls in this one's name, if any.
	Admin     bool
	CheckACLs bool // If false, every list lets everybody in.
	// NamedAdminsOnly makes "*" in a list of administrators name nobody, as Hadoop's stock files have it there.
	NamedAdminsOnly bool
}

// Allows reports whether a list lets a user in. Administrators pass every list.
func Allows(acl *api.Acl, user User) bool { return !user.CheckACLs || user.Admin || names(acl, user) }

func names(acl *api.Acl, user User) bool {
	return acl.GetEveryone() || namesOutright(acl, user)
}

// AllowsAdmin is Allows for a list of administrators.
func AllowsAdmin(acl *api.Acl, user User) bool {
	return !user.CheckACLs || user.Admin || namesOutright(acl, user) || acl.GetEveryone() && !user.NamedAdminsOnly
}

func namesOutright(acl *api.Acl, user User) bool {
	return slices.Contains(acl.GetUsers(), user.Name) ||
		slices.ContainsFunc(user.Groups, func(group string) bool { return slices.Contains(acl.GetGroups(), group) })
}

// Administers reports whether a user may view, kill and move the applications of others in the
// queue with this full path. For a queue that is gone, the nearest one above it decides.
func Administers(config *api.Config, queue string, user User) bool {
	q := config.GetRoot()
	parts := strings.Split(queue, ".")[1:]
	for depth, name := range parts {
		next := q.GetLeafTemplate()
		if at := slices.IndexFunc(q.GetChildren(), func(child *api.QueueConfig) bool { return child.GetName() == name }); at >= 0 {
			next = q.GetChildren()[at]
		} else if depth < len(parts)-1 {
			next = q.GetParentTemplate()
		}
		if next == nil {
			break
		}
		q = next
	}
	return AllowsAdmin(q.GetAdministerAcl(), user)
}
