package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// A token is the prefix, its claims, a dot, and one or more signatures.
const (
	tokenPrefix        = "clew1."
	signatureSeparator = "~"
	tokenIDBytes       = 8
)

// tokenPurpose comes before what a signature covers.
const tokenPurpose = "token "

var tokenEncoding = base64.RawURLEncoding

// Sign returns a token that carries the claims.
func (k Key) Sign(claims *api.Claims) string { return Keys{k}.Sign(claims) }

// Sign returns a token that any one of the keys verifies.
func (k Keys) Sign(claims *api.Claims) string {
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(claims)
	if err != nil {
		panic(err) // Only text that is not UTF-8 fails, and names are checked where they enter.
	}
	const usualBytes = 512
	purpose := tokenEncoding.AppendEncode(append(make([]byte, 0, usualBytes), tokenPurpose+tokenPrefix...), content)
	token, separator := purpose[len(tokenPurpose):], "."
	for _, key := range k {
		token, separator = tokenEncoding.AppendEncode(append(token, separator...), key.mac(purpose)), signatureSeparator
	}
	return string(token)
}

// Issue is Sign for a token that is handed out. It is dated and unlike any other, so it can be revoked.
func (k Key) Issue(claims *api.Claims, now time.Time) string {
	claims = proto.CloneOf(claims)
	claims.IssuedMs, claims.Nonce = now.UnixMilli(), make([]byte, tokenIDBytes)
	_, _ = rand.Read(claims.Nonce) // It never fails.
	return k.Sign(claims)
}

func (k Key) signature(signed string) string {
	return tokenEncoding.EncodeToString(k.derive(tokenPurpose + signed))
}

// splitToken returns two empty parts for what is not a token.
func splitToken(token string) (signed, signatures string) {
	if dot := strings.LastIndexByte(token, '.'); strings.HasPrefix(token, tokenPrefix) && dot >= len(tokenPrefix) {
		return token[:dot], token[dot+1:]
	}
	return "", ""
}

func (k Key) signed(token string) bool {
	signed, signatures := splitToken(token)
	own := []byte(k.signature(signed))
	for signature := range strings.SplitSeq(signatures, signatureSeparator) {
		if hmac.Equal([]byte(signature), own) {
			return true
		}
	}
	return false
}

// Verify returns the claims of a token that this key signed and that has not expired. The caller
// checks their kind.
func (k Key) Verify(token string, now time.Time) (*api.Claims, error) {
	if !k.signed(token) {
		return nil, errForeign()
	}
	return unexpiredClaims(token, now)
}

func unexpiredClaims(token string, now time.Time) (*api.Claims, error) {
	claims, err := ClaimsOf(token)
	if err == nil && claims.GetExpiresMs() != 0 && now.UnixMilli() > claims.GetExpiresMs() {
		return nil, errExpired(claims)
	}
	return claims, err
}

// ClaimsOf returns what a token says, and checks none of it.
func ClaimsOf(token string) (*api.Claims, error) {
	signed, _ := splitToken(token)
	if signed == "" {
		return nil, refusal("the token is cut short; copy the whole line")
	}
	claims := &api.Claims{}
	content, err := tokenEncoding.DecodeString(signed[len(tokenPrefix):])
	if err == nil {
		err = proto.Unmarshal(content, claims)
	}
	if err != nil {
		return nil, refusal("the token cannot be read: %v", err)
	}
	return claims, nil
}

// TokenID names a token without giving it away. It covers only what is signed, so whoever holds the
// token cannot give it another.
func TokenID(token string) string {
	signed, _ := splitToken(token)
	sum := sha256.Sum256([]byte(signed))
	return hex.EncodeToString(sum[:tokenIDBytes])
}

// IsTokenID reports whether text has the form of TokenID's result.
func IsTokenID(text string) bool {
	return len(text) == 2*tokenIDBytes && strings.Trim(text, "0123456789abcdef") == ""
}

func refusal(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, format, args...)
}

func errForeign() error {
	return refusal("the token is not one of this cluster's; ask an administrator for one from `clew token`")
}

func errExpired(claims *api.Claims) error {
	return refusal("the token expired at %s; get a new one", utc(claims.GetExpiresMs()))
}

func utc(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }

// ReadToken reads a file that holds one token.
func ReadToken(path string) (string, error) {
	content, err := readSmall(path)
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), byteOrderMark))
	if !strings.HasPrefix(token, tokenPrefix) || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s does not hold a token, which is one line of plain text that starts with %q", path, tokenPrefix)
	}
	return token, nil
}
