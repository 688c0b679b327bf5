package server

import (
	"cmp"
	"context"
	"net/http"
	"os/user"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/scheduler"
)

// lastWords is how long a call whose token has ended may still take to send its error.
const lastWords = 2 * time.Second

// caller is who sent a request. Under simple authentication one who gave no name has no kind.
type caller struct {
	kind    api.TokenKind
	subject string
	admin   bool
	// keyID names the key that signed its token. It is empty if a name was believed.
	keyID string
	// proxyFor is the user for whom it says that it acts.
	proxyFor string
	// remote is its HOST:PORT.
	remote string
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

func (s *Server) authenticated(next http.Handler) http.Handler {
	connectErrors := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, bearer, err := s.authenticate(adapter.CredentialsOf(r))
		if err != nil && r.Method == http.MethodPost {
			_ = connectErrors.Write(w, r, rpc.ToWire(err))
			return
		} else if err != nil {
			writePlain(w, err)
			return
		}
		ctx, end := context.WithCancelCause(context.WithValue(r.Context(), callerKey{}, who))
		defer end(nil)
		if bearer.Claims != nil {
			defer s.Guard.Watch(bearer, func(why error) {
				end(why)
				// For a handler that is copying a body, and looks at no context.
				control, deadline := http.NewResponseController(w), time.Now().Add(lastWords)
				_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
			})()
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// authenticate returns no bearer if it believes a name instead of a token.
func (s *Server) authenticate(given adapter.Credentials) (who caller, bearer auth.Bearer, err error) {
	if given.Token != "" {
		bearer, err = s.Guard.Verify(given.Token, time.Now())
		who = caller{kind: bearer.Claims.GetKind(), subject: bearer.Claims.GetSubject(), admin: bearer.Claims.GetAdmin(), keyID: bearer.KeyID}
	} else if !s.SimpleAuth {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"the manager needs a token; set CLEW_TOKEN_FILE to admin.token in its data folder, or to one from `clew token`")
	}
	if name := given.User; s.SimpleAuth && name != "" && who.kind != api.TokenKind_TOKEN_KIND_MASTER && who.kind != api.TokenKind_TOKEN_KIND_TASK {
		who, bearer, err = caller{kind: api.TokenKind_TOKEN_KIND_USER, subject: name, admin: name == s.Owner}, auth.Bearer{}, nil
	}
	who.remote = given.Remote
	if err != nil || who.kind != api.TokenKind_TOKEN_KIND_USER {
		return who, bearer, err
	}
	err = auth.CheckUser(who.subject)
	if name := given.ProxyFor; err == nil && name != "" && name != who.subject {
		who.proxyFor, who.admin, err = name, false, auth.CheckUser(name)
	}
	if err != nil {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "%v", err)
	}
	return who, bearer, err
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
	config, name := term.Config(), cmp.Or(who.proxyFor, who.subject)
	known := core.User{Name: name, Groups: groupsOf(config, name),
		CheckACLs: !s.SimpleAuth || config.GetAclsEnabled(), NamedAdminsOnly: !s.SimpleAuth}
	if who.proxyFor == "" {
		known.Admin = who.admin || scheduler.AllowsAdmin(config.GetAdminAcl(), known)
		return term, known, nil
	}
	// A proxy is never the cluster's administrator, or a rule for "*" would hand out the whole cluster.
	known.Proxy = who.subject
	return term, known, checkProxy(ctx, config, who, known)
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
	if !s.actsAsNode(callerOf(ctx)) {
		return nil, wrongCaller("a node's (`clew token --node`) or an administrator's")
	}
	return s.Candidate.Term()
}

func (s *Server) actsAsNode(who caller) bool {
	return s.SimpleAuth || who.kind == api.TokenKind_TOKEN_KIND_NODE || who.admin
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
