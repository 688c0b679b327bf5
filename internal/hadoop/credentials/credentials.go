// Package credentials reads and writes Hadoop's tokens and the file that holds them, and carries
// clew's tokens inside Hadoop's.
package credentials

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const (
	magic          = "HDTS"
	formatWritable = 0
	formatProtobuf = 1
	// maxEntries is far above a token for every service of a company.
	maxEntries = 10_000
)

// Token is Hadoop's token. A client chooses one by its kind and service.
type Token struct {
	Identifier, Password []byte
	Kind, Service        string
}

// File is the content of a credentials file.
type File struct {
	Tokens  []Named[Token]
	Secrets []Named[[]byte]
}

// Named is an entry of a file.
type Named[T any] struct {
	Alias string
	Value T
}

// Empty returns a file with no entries. Java refuses one of no bytes.
func Empty() []byte { return File{}.Bytes() }

// IsFile reports whether data begins as a credentials file does.
func IsFile(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// Bytes writes the format that every version of Hadoop reads.
func (f File) Bytes() []byte {
	out := AppendVint(append([]byte(magic), formatWritable), int64(len(f.Tokens)))
	for _, token := range f.Tokens {
		out = append(appendItem(out, token.Alias), token.Value.Bytes()...)
	}
	out = AppendVint(out, int64(len(f.Secrets)))
	for _, secret := range f.Secrets {
		out = appendItem(appendItem(out, secret.Alias), secret.Value)
	}
	return out
}

// Bytes undoes ParseToken.
func (t Token) Bytes() []byte {
	return appendItem(appendItem(appendItem(appendItem(nil, t.Identifier), t.Password), t.Kind), t.Service)
}

func appendItem[T string | []byte](out []byte, item T) []byte {
	return append(AppendVint(out, int64(len(item))), item...)
}

// ParseToken reads one token, as a launch's data for the shuffle service holds it.
func ParseToken(data []byte) (Token, error) {
	r := reader{rest: data}
	token := r.token()
	if r.err != nil {
		return Token{}, fmt.Errorf("this is not a Hadoop token: %w", r.err)
	}
	return token, nil
}

// Parse reads a file in either of Hadoop's formats. The result shares data's memory.
func Parse(data []byte) (file File, err error) {
	rest, found := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !found || len(rest) == 0:
		err = errors.New("it does not begin with " + magic)
	case rest[0] == formatWritable:
		file, err = parseWritable(rest[1:])
	case rest[0] == formatProtobuf:
		file, err = parseProtobuf(rest[1:])
	default:
		err = fmt.Errorf("its format is %d, and only 0 and 1 are known", rest[0])
	}
	if err != nil {
		return File{}, fmt.Errorf("this is not a Hadoop credentials file: %w", err)
	}
	return file, nil
}

func parseWritable(data []byte) (file File, _ error) {
	r := reader{rest: data}
	for range r.number(maxEntries) {
		file.Tokens = append(file.Tokens, Named[Token]{string(r.item()), r.token()})
	}
	for range r.number(maxEntries) {
		file.Secrets = append(file.Secrets, Named[[]byte]{string(r.item()), r.item()})
	}
	return file, r.err
}

func parseProtobuf(data []byte) (file File, _ error) {
	var all yarnpb.Credentials
	message, length := protowire.ConsumeBytes(data)
	if hasMoreFields(message, maxEntries) {
		return file, fmt.Errorf("it has more than %d entries", maxEntries)
	} else if length < 0 || proto.Unmarshal(message, &all) != nil {
		return file, errCutShort
	}
	for _, entry := range all.GetTokens() {
		file.Tokens = append(file.Tokens, Named[Token]{entry.GetAlias(), FromProto(entry.GetToken())})
	}
	for _, entry := range all.GetSecrets() {
		file.Secrets = append(file.Secrets, Named[[]byte]{entry.GetAlias(), entry.GetSecret()})
	}
	return file, nil
}

// hasMoreFields is asked before a message is decoded, where two bytes can become a hundred.
func hasMoreFields(message []byte, most int) bool {
	for range most + 1 {
		_, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return false
		}
		message = message[length:]
	}
	return true
}

// FromProto undoes Token.Proto.
func FromProto(t *yarnpb.Token) Token {
	return Token{Identifier: t.GetIdentifier(), Password: t.GetPassword(), Kind: t.GetKind(), Service: t.GetService()}
}

// Proto returns the token as Hadoop's calls carry it, with every field present.
func (t Token) Proto() *yarnpb.Token {
	return &yarnpb.Token{Identifier: append([]byte{}, t.Identifier...), Password: append([]byte{}, t.Password...), Kind: &t.Kind, Service: &t.Service}
}

// reader remembers its first fault, and gives zeros after it.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) number(most int) int {
	if r.err != nil {
		return 0
	}
	var n int64
	if n, r.rest, r.err = ReadVint(r.rest); r.err == nil && (n < 0 || n > int64(most)) {
		n, r.err = 0, fmt.Errorf("it has a length of %d where the most is %d", n, most)
	}
	return int(n)
}

func (r *reader) item() []byte {
	length := r.number(len(r.rest))
	if length > len(r.rest) {
		length, r.err = 0, errCutShort
	}
	item := r.rest[:length:length]
	r.rest = r.rest[length:]
	return item
}

func (r *reader) token() Token {
	return Token{Identifier: r.item(), Password: r.item(), Kind: string(r.item()), Service: string(r.item())}
}
