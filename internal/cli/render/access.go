package render

import (
	"cmp"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// Keys lists the cluster's keys, and what still depends on the old ones.
func Keys(response *api.GetAccessResponse) string {
	rows, keys := [][]string{{"KEY", "SINCE", "STATE"}}, response.GetAccess().GetKeys()
	for i, key := range keys {
		state := "accepted"
		if i == len(keys)-1 {
			state = "current"
		} else if key.GetRetiredMs() != 0 {
			state = "retired " + Time(key.GetRetiredMs())
		}
		rows = append(rows, []string{key.GetId(), Time(key.GetRotatedMs()), state})
	}
	out := table("lll", rows)
	if ids := append(response.GetDependentNodeIds(), response.GetDependentApplicationIds()...); len(ids) > 0 {
		out += text.Lines("\nThese still have a token of an old key:\n  " + strings.Join(ids, "\n  ") + "\n")
	}
	return out
}

// Revocations lists the tokens that have been taken back.
func Revocations(revocations []*api.Revocation) string {
	rows := [][]string{{"REVOKED", "TOKENS"}}
	for _, revocation := range revocations {
		rows = append(rows, []string{Time(revocation.GetTimeMs()), Tokens(revocation.GetTokens())})
	}
	return table("ll", rows)
}

// Tokens describes a set of tokens.
func Tokens(set *api.TokenSet) string {
	switch {
	case set.GetUser() != "":
		return "the tokens of user " + text.Line(set.GetUser())
	case set.GetHost() != "":
		return "the tokens of host " + text.Line(set.GetHost())
	}
	return "token " + text.Line(set.GetTokenId())
}

// Token shows what a token says.
func Token(id string, claims *api.Claims) string {
	holder := strings.TrimSpace(strings.ToLower(Enum(claims.GetKind())) + " " + claims.GetSubject())
	if claims.GetAdmin() {
		holder += ", an administrator"
	} else if claims.GetKind() == api.TokenKind_TOKEN_KIND_NODE {
		holder = "nodes on " + cmp.Or(claims.GetSubject(), "any host")
	}
	date := func(ms int64, without string) string {
		if ms == 0 {
			return without
		}
		return Time(ms)
	}
	return table("ll", [][]string{
		{"Id:", id}, {"For:", holder}, {"Issued:", date(claims.GetIssuedMs(), "not stated")}, {"Expires:", date(claims.GetExpiresMs(), "never")},
	})
}
