package credentials

import (
	"crypto/sha256"
	"crypto/subtle"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

// The kinds by which Java chooses a token for a connection.
const (
	KindUser         = "RM_DELEGATION_TOKEN"
	KindMaster       = "YARN_AM_RM_TOKEN"
	KindMasterAtNode = "NMToken"
	KindGrant        = "ContainerToken"
)

const (
	// maxMasks is one for each further key that can be live at once.
	maxMasks = 3
	// maxIdentifierFields is several times what Wrap writes.
	maxIdentifierFields = 32
)

// Wrap turns a token of clew's into one of Hadoop's. The identifier, which crosses the network in
// clear, holds the claims. The password is the signature. So the two are one token, with one id,
// and revoking it ends both forms.
//
// A token for a node may have a signature for each live key, of which the node holds one. The
// identifier then has the password again, masked by each of the others.
func Wrap(token, kind, service string) Token {
	claims, signatures := auth.Split(token)
	wrapped := Token{Kind: kind, Service: service}
	if len(signatures) == 0 {
		return wrapped
	}
	own := &yarnpb.Identifier{Claims: &claims}
	for _, other := range signatures[1:] {
		own.MaskedPasswords = append(own.MaskedPasswords, mask(signatures[0], other))
	}
	// Joined messages are one message.
	wrapped.Identifier, wrapped.Password = slices.Concat(encode(description(token)), encode(own)), signatures[0]
	return wrapped
}

// description is what Java prints of a token. Nothing is decided by it.
func description(token string) proto.Message {
	claims, _ := auth.ClaimsOf(token) // What cannot be read is described by nothing.
	switch claims.GetKind() {
	case api.TokenKind_TOKEN_KIND_USER:
		return &yarnpb.UserIdentifier{Owner: new(claims.GetSubject()), IssuedMs: new(claims.GetIssuedMs()), ExpiresMs: new(claims.GetExpiresMs())}
	case api.TokenKind_TOKEN_KIND_MASTER, api.TokenKind_TOKEN_KIND_MASTER_AT_NODE:
		attempt, _ := cluster.ParseAttemptID(claims.GetSubject())
		return &yarnpb.MasterIdentifier{Attempt: yarnpb.NewAttemptID(attempt)}
	}
	return nil
}

func encode(message proto.Message) []byte {
	data, _ := proto.Marshal(message) // No field is required, and no text is checked.
	return data
}

func mask(password, signature []byte) []byte {
	pad := sha256.Sum256(append([]byte("mask "), signature...))
	subtle.XORBytes(pad[:], pad[:], password)
	return pad[:]
}

// parseIdentifier returns nil for one that Wrap cannot have made.
func parseIdentifier(identifier []byte) *yarnpb.Identifier {
	own := &yarnpb.Identifier{}
	if hasMoreFields(identifier, maxIdentifierFields) || proto.Unmarshal(identifier, own) != nil || own.Claims == nil || len(own.GetMaskedPasswords()) > maxMasks {
		return nil
	}
	return own
}

// Unwrap returns the token that Wrap was given, as signed by one of the keys or else by the first that
// signed it. The caller must verify it. What Wrap did not make gives "".
func Unwrap(t Token, keys ...auth.Key) string {
	if token, ok := Redeem(t.Identifier, keys, func(password []byte) bool { return subtle.ConstantTimeCompare(password, t.Password) == 1 }); ok {
		return token
	}
	own := parseIdentifier(t.Identifier)
	if own == nil {
		return ""
	}
	return auth.Join(own.GetClaims(), t.Password)
}

// Redeem returns the token of an identifier, if the one who sent it knows its password under one of
// the keys. The caller must still verify that token: it may have expired, or been revoked.
func Redeem(identifier []byte, keys auth.Keys, knows func(password []byte) bool) (token string, ok bool) {
	own := parseIdentifier(identifier)
	if own == nil {
		return "", false
	}
	for _, key := range keys {
		if len(key) == 0 { // Anybody can sign with that.
			continue
		}
		signature := key.Signature(own.GetClaims())
		if knows(signature) || slices.ContainsFunc(own.GetMaskedPasswords(), func(masked []byte) bool {
			return len(masked) == sha256.Size && knows(mask(masked, signature))
		}) {
			return auth.Join(own.GetClaims(), signature), true
		}
	}
	return "", false
}

// ForMaster adds a master's token to the credentials of its launch, where Java looks for it.
// Credentials that are not Hadoop's are some other program's, and stay as they are.
func ForMaster(launch []byte, masterToken string) []byte {
	file, err := Parse(launch)
	if err != nil && len(launch) > 0 {
		return launch
	}
	// A submitter that runs in a container passes on the token of its own master.
	file.Tokens = slices.DeleteFunc(file.Tokens, func(t Named[Token]) bool { return t.Value.Kind == KindMaster })
	file.Tokens = append(file.Tokens, Named[Token]{Value: Wrap(masterToken, KindMaster, "")})
	return file.Bytes()
}
