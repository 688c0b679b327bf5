package auth

import (
	"crypto/hmac"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

const tokenPrefix = "clew1."

var tokenEncoding = base64.RawURLEncoding

// Sign returns a token that carries the claims.
func (k Key) Sign(claims *api.Claims) string {
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(claims)
	if err != nil {
		panic(err) // Only text that is not UTF-8 fails, and names are checked where they enter.
	}
	signed := tokenPrefix + tokenEncoding.EncodeToString(content)
	return signed + "." + k.signature(signed)
}

func (k Key) signature(signed string) string {
	return tokenEncoding.EncodeToString(k.derive("token " + signed))
}

// Verify returns the claims of a token that this key signed and that has not expired. The caller
// checks their kind.
func (k Key) Verify(token string, now time.Time) (*api.Claims, error) {
	dot := strings.LastIndexByte(token, '.')
	if !strings.HasPrefix(token, tokenPrefix) || !hmac.Equal([]byte(token[dot+1:]), []byte(k.signature(token[:dot]))) {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
			"the token is not one of this cluster's; ask an administrator for one from `clew token`")
	}
	claims := &api.Claims{}
	content, err := tokenEncoding.DecodeString(token[len(tokenPrefix):dot])
	if err == nil {
		err = proto.Unmarshal(content, claims)
	}
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "the token cannot be read: %v", err)
	}
	if expires := claims.GetExpiresMs(); expires != 0 && now.UnixMilli() > expires {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "the token expired at %s; get a new one",
			time.UnixMilli(expires).UTC().Format(time.RFC3339))
	}
	return claims, nil
}

// ReadToken reads a file that holds one token.
func ReadToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	token := string(trimSaved(content))
	if !strings.HasPrefix(token, tokenPrefix) || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold a token, which is one line of plain text that starts with %q", path, tokenPrefix)
	}
	return token, nil
}
