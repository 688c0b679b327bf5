package server

import (
	"context"
	"net/http"
	"os/user"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/scheduler"
)

const maxUserBytes = 256

// caller is who sent a request. Under simple authentication one who gave no name has no kind.
type caller struct {
	kind    api.TokenKind
	subject string
	admin   bool
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

func (s *Server) authenticated(next http.Handler) http.Handler {
	connectErrors := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := s.authenticate(r.Header)
		switch {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
		case r.Method == http.MethodPost:
			_ = connectErrors.Write(w, r, rpc.ToWire(err))
		default:
			writePlain(w, err)
		}
	})
}

func (s *Server) authenticate(header http.Header) (caller, error) {
	var who caller
	var err error
	if token := rpc.Bearer(header); token != "" {
		var claims *api.Claims
		claims, err = s.Key.Verify(token, time.Now())
		who = caller{kind: claims.GetKind(), subject: claims.GetSubject(), admin: claims.GetAdmin()}
	} else if !s.SimpleAuth {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"the manager needs a token; set CLEW_TOKEN_FILE to admin.token in its data folder, or to one from `clew token`")
	}
	if name := header.Get(rpc.UserHeader); s.SimpleAuth && name != "" && who.kind != api.TokenKind_TOKEN_KIND_MASTER {
		who, err = caller{kind: api.TokenKind_TOKEN_KIND_USER, subject: name, admin: name == s.Owner}, nil
	}
	if name := who.subject; err == nil && who.kind == api.TokenKind_TOKEN_KIND_USER &&
		(name == "" || len(name) > maxUserBytes || text.Line(name) != name) {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "%.100q is not a user's name, which is 1 to %d bytes of printable text", name, maxUserBytes)
	}
	return who, err
}

func wrongCaller(needed string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "this call needs %s token", needed)
}

// user returns the term, and the user who calls.
func (s *Server) user(ctx context.Context) (*leader.Term, core.User, error) {
	who := callerOf(ctx)
	if who.kind == api.TokenKind_TOKEN_KIND_UNSPECIFIED {
		return nil, core.User{}, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"the request names no user; set HADOOP_USER_NAME, or send the header %s", rpc.UserHeader)
	}
	if who.kind != api.TokenKind_TOKEN_KIND_USER {
		return nil, core.User{}, wrongCaller("a user's")
	}
	term, err := s.Candidate.Term()
	if err != nil {
		return nil, core.User{}, err
	}
	config := term.Config()
	known := core.User{Name: who.subject, Groups: groupsOf(config, who.subject),
		CheckACLs: !s.SimpleAuth || config.GetAclsEnabled(), NamedAdminsOnly: !s.SimpleAuth}
	known.Admin = who.admin || scheduler.AllowsAdmin(config.GetAdminAcl(), known)
	return term, known, nil
}

// administrator is user for a call that only administrators may make.
func (s *Server) administrator(ctx context.Context, what string) (*leader.Term, core.User, error) {
	term, known, err := s.user(ctx)
	if err == nil && !core.Administers(known) {
		err = notAdministrator(known, what)
	}
	return term, known, err
}

func notAdministrator(known core.User, what string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
		"%s may not %s; that needs an administrator's token, or a place in yarn.admin.acl", known.Name, what)
}

// node returns the term, if the caller may act as a node.
func (s *Server) node(ctx context.Context) (*leader.Term, error) {
	if who := callerOf(ctx); !s.SimpleAuth && who.kind != api.TokenKind_TOKEN_KIND_NODE && !who.admin {
		return nil, wrongCaller("a node's (`clew token --node`) or an administrator's")
	}
	return s.Candidate.Term()
}

// master returns the term, and the attempt whose master calls.
func (s *Server) master(ctx context.Context) (*leader.Term, cluster.AttemptID, error) {
	who := callerOf(ctx)
	attempt, err := cluster.ParseAttemptID(who.subject)
	if who.kind != api.TokenKind_TOKEN_KIND_MASTER || err != nil {
		return nil, attempt, wrongCaller("a master's")
	}
	term, err := s.Candidate.Term()
	return term, attempt, err
}

// groupsOf returns a user's groups, the primary one first: the configuration's, or else this machine's.
func groupsOf(config *api.Config, name string) []string {
	if listed := config.GetUserGroups()[name]; listed != nil {
		return listed.GetGroups()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return nil
	}
	ids, _ := account.GroupIds() // Without them the primary group still counts.
	var groups []string
	for _, id := range append([]string{account.Gid}, ids...) {
		if group, err := user.LookupGroupId(id); err == nil && !slices.Contains(groups, group.Name) {
			groups = append(groups, strings.ToValidUTF8(group.Name, "?"))
		}
	}
	return groups
}
