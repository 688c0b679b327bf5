package hrpc

import (
	"crypto/md5"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// realm is also the server's name, and the end of the digest's URI.
const realm = "default"

// Digest is a client's answer to a challenge, in DIGEST-MD5 (RFC 2831) as Hadoop uses it: the user's
// name and the password are a token's identifier and password, in base64.
type Digest struct {
	Identifier                          []byte
	Nonce, ClientNonce, Count, Response string
}

func challenge(nonce string) []byte {
	return fmt.Appendf(nil, `realm="%s",nonce="%s",qop="auth",charset=utf-8,algorithm=md5-sess`, realm, nonce)
}

// ParsePairs reads name=value, separated by commas. A value may be quoted.
func ParsePairs(text string) (map[string]string, error) {
	pairs := map[string]string{}
	for {
		if text = strings.TrimLeft(text, ", \t\r\n"); text == "" {
			return pairs, nil
		}
		name, rest, found := strings.Cut(text, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if _, repeated := pairs[name]; repeated || !found {
			return nil, errors.New("the SASL response is not a list of distinct name=value")
		}
		if !strings.HasPrefix(rest, `"`) {
			pairs[name], text, _ = strings.Cut(rest, ",")
		} else if pairs[name], text, found = cutQuoted(rest[1:]); !found {
			return nil, errors.New("the SASL response has an open quote")
		}
	}
}

func cutQuoted(text string) (value, rest string, closed bool) {
	var unquoted []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return string(unquoted), text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return "", "", false
}

// parseDigest reads the answer to the challenge with a nonce.
func parseDigest(text []byte, nonce string) (Digest, error) {
	pairs, err := ParsePairs(string(text))
	if err != nil {
		return Digest{}, err
	}
	digest := Digest{Nonce: nonce, ClientNonce: pairs["cnonce"], Count: pairs["nc"], Response: pairs["response"]}
	digest.Identifier, err = base64.StdEncoding.DecodeString(pairs["username"])
	switch qop, asked := pairs["qop"]; {
	case err != nil:
		return Digest{}, errors.New("the SASL user's name is not a token's identifier in base64")
	case pairs["nonce"] != nonce || digest.ClientNonce == "":
		return Digest{}, errors.New("the SASL response answers another challenge")
	case asked && qop != "auth":
		return Digest{}, errors.New("clew does not sign or encrypt Hadoop's RPC; set hadoop.rpc.protection to authentication")
	}
	return digest, nil
}

// Proof is the response of a client that has the password.
func (d Digest) Proof(password []byte) string { return d.sum("AUTHENTICATE", password) }

// ServerProof shows the client that the server has the password too.
func (d Digest) ServerProof(password []byte) string { return "rspauth=" + d.sum("", password) }

func (d Digest) proves(password []byte) bool {
	return subtle.ConstantTimeCompare([]byte(d.Proof(password)), []byte(d.Response)) == 1
}

func (d Digest) sum(method string, password []byte) string {
	hash := func(parts ...string) []byte {
		sum := md5.Sum([]byte(strings.Join(parts, ":")))
		return sum[:]
	}
	hexHash := func(parts ...string) string { return hex.EncodeToString(hash(parts...)) }
	secret := hash(base64.StdEncoding.EncodeToString(d.Identifier), realm, base64.StdEncoding.EncodeToString(password))
	return hexHash(hexHash(string(secret), d.Nonce, d.ClientNonce), d.Nonce, d.Count, d.ClientNonce, "auth", hexHash(method, "/"+realm))
}
