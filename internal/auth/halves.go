package auth

import "strings"

// Split parts a token into what it claims, which is no secret and opens nothing, and its signatures.
// Hadoop's protocol sends the one in clear, and only proves that it knows the other.
func Split(token string) (claims string, signatures [][]byte) {
	claims, joined := splitToken(token)
	for text := range strings.SplitSeq(joined, signatureSeparator) {
		if signature, err := tokenEncoding.DecodeString(text); err == nil && len(signature) == keyBytes {
			signatures = append(signatures, signature)
		}
	}
	return claims, signatures
}

// Join undoes Split.
func Join(claims string, signatures ...[]byte) string {
	texts := make([]string, len(signatures))
	for i, signature := range signatures {
		texts[i] = tokenEncoding.EncodeToString(signature)
	}
	return claims + "." + strings.Join(texts, signatureSeparator)
}

// Signature returns what Split would give for a token of this key. It must never be sent to the one who gave the claims.
func (k Key) Signature(claims string) []byte { return k.derive(tokenPurpose + claims) }

// Live returns the keys whose tokens are good, oldest first.
func (g *Guard) Live() Keys { return g.rules.Load().live }
