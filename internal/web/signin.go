package web

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/webgate"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/signin"
)

// admitted runs a handler in the viewer's name, or asks the viewer to sign in.
func admitted(handle handler) handler {
	return func(v *visit) error {
		r := v.sessions.Identify(v.r)
		if r.Method == http.MethodPost {
			err := v.readForm()
			if err == nil {
				r, err = v.sessions.IdentifyChange(r, r.PostForm.Get("proof"))
			}
			if err != nil {
				return err
			}
		}
		claim := webgate.ClaimOf(r, v.anonymous)
		leave, err := v.admit(claim)
		byHeader := v.r.Header.Get("Authorization") != ""
		switch {
		case err == nil:
			defer leave()
			if v.SimpleAuth { // YARN's clients sign in by asking for a page.
				claim.Remember(v.w, r)
				v.Anonymous = webgate.ClaimOf(r, config.Anonymous{Refused: true}).Check() != nil
			}
			return handle(v)
		case byHeader || r.Method == http.MethodPost:
			return err
		case r.URL.Path == homePath && !v.refreshing(): // YARN's clients take anything but 200 here for a manager that is away.
			return v.showForm(http.StatusOK, r.URL.RequestURI(), nil)
		}
		v.leave(http.StatusSeeOther, signin.Address(r))
		return nil
	}
}

func (v *visit) readForm() error {
	if err := v.r.ParseForm(); err != nil {
		return invalid("the form cannot be read, or is over %d bytes", maxFormBytes)
	}
	return nil
}

func (v *visit) admit(claim webgate.Claim) (leave func(), _ error) {
	ctx, user, leave, err := webgate.Admit(v.ctx, v.Manager, claim)
	if err == nil {
		v.ctx, v.User = ctx, user
	}
	return leave, err
}

// SignInLink leads to the sign-in page, and from there back to this one.
func (v *visit) SignInLink() string { return signin.Address(v.r) }

func (v *visit) showForm(status int, next string, refusal error) error {
	v.Title = "Sign in"
	return v.render(status, "signin", struct {
		*visit
		Next    string
		Refusal error
	}{v, next, refusal})
}

func showSignIn(v *visit) error {
	next := v.Param("next")
	if !v.query.Has("code") {
		return v.showForm(http.StatusOK, next, nil)
	}
	who, err := v.sessions.Invited(v.Param("code"))
	if err != nil {
		return v.showForm(http.StatusUnauthorized, next, err)
	}
	return v.begin(who, next)
}

func signIn(v *visit) error {
	if err := cmp.Or(signin.CheckOrigin(v.r), v.readForm()); err != nil {
		return err
	}
	field := func(name string) string { return strings.Trim(v.r.PostForm.Get(name), " \t\r\n\uFEFF") }
	if v.SimpleAuth {
		return v.begin(rpc.Credentials{User: field("user")}, field("next"))
	}
	return v.begin(rpc.Credentials{Token: field("token")}, field("next"))
}

func (v *visit) begin(who rpc.Credentials, next string) error {
	leave, err := v.admit(webgate.Claim{Credentials: adapter.Credentials{Token: who.Token, User: who.User}})
	if err != nil {
		return v.showForm(http.StatusUnauthorized, next, err)
	}
	defer leave()
	proof, err := v.sessions.Begin(v.w, v.r, who)
	if err != nil {
		return err
	}
	return v.redirect(ownPage(next) + "#proof=" + proof)
}

// ownPage returns where to go after signing in. That page is given the proof, so it is never another site's or a master's.
func ownPage(next string) string {
	wanted, err := url.Parse(next)
	if err != nil {
		return homePath
	}
	clean := path.Clean(wanted.Path)
	if strings.HasPrefix(clean+"/", homePath+"/") || strings.HasPrefix(clean, "/node/containerlogs/") {
		return address((&url.URL{Path: clean}).EscapedPath(), wanted.Query(), nil)
	}
	for part := range strings.SplitSeq(clean, "/") {
		if id, err := cluster.ParseAppID(part); err == nil {
			return appLink(id.String())
		}
	}
	return homePath
}

func signOut(v *visit) error {
	if err := signin.CheckOrigin(v.r); err != nil {
		return err
	}
	signin.End(v.w, v.r)
	http.SetCookie(v.w, &http.Cookie{Name: "hadoop.auth", Path: "/", MaxAge: -1}) // It may name the viewer too.
	return v.redirect(signin.Path)
}
