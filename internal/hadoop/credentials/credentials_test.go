package credentials

import (
	"bytes"
	"encoding/hex"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

var sample = File{
	Tokens:  []Named[Token]{{"hdfs", Token{bytes.Repeat([]byte{7}, 300), []byte("pw"), "HDFS_DELEGATION_TOKEN", "10.0.0.1:8020"}}},
	Secrets: []Named[[]byte]{{"shuffle", []byte{1, 2, 3}}},
}

func TestVintsHaveHadoopsBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0: "00", 127: "7f", -112: "90", 128: "8f80", 300: "8e012c", -113: "8770", -300: "86012b",
		math.MaxInt64: "887fffffffffffffff", math.MinInt64: "807fffffffffffffff",
	} {
		written := AppendVint(nil, n)
		if read, rest, err := ReadVint(written); hex.EncodeToString(written) != want || read != n || len(rest) > 0 || err != nil {
			t.Errorf("%d is written as %x, want %s, and read as %d, %v", n, written, want, read, err)
		}
	}
}

func TestBothFormatsGiveTheSameFile(t *testing.T) {
	newer := bytes.NewBufferString("HDTS\x01")
	_, _ = protodelim.MarshalTo(newer, &yarnpb.Credentials{
		Tokens:  []*yarnpb.Credentials_Entry{{Alias: new("hdfs"), Token: sample.Tokens[0].Value.Proto()}},
		Secrets: []*yarnpb.Credentials_Entry{{Alias: new("shuffle"), Secret: []byte{1, 2, 3}}},
	})
	for _, data := range [][]byte{sample.Bytes(), newer.Bytes()} {
		if file, err := Parse(data); err != nil || !reflect.DeepEqual(file, sample) {
			t.Errorf("format %d gives %v, %v", data[4], file, err)
		}
		for length := range data {
			if _, err := Parse(data[:length]); err == nil {
				t.Errorf("the first %d bytes of format %d pass as a file", length, data[4])
			}
		}
	}
	if string(Empty()) != "HDTS\x00\x00\x00" {
		t.Errorf("an empty file is %q", Empty())
	}
}

func knowing(password []byte) func([]byte) bool {
	return func(tried []byte) bool { return bytes.Equal(tried, password) }
}

func TestAnIdentifierAloneOpensNothing(t *testing.T) {
	keys := auth.Keys{auth.NewKey(), auth.NewKey(), auth.NewKey()}
	token := keys.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER_AT_NODE, Subject: "appattempt_1_0001_000001"})
	wrapped := Wrap(token, KindMasterAtNode, "")
	claims, _ := auth.Split(token)
	for _, key := range keys {
		redeemed, ok := Redeem(wrapped.Identifier, auth.Keys{key}, knowing(wrapped.Password))
		if _, err := key.Verify(redeemed, time.Now()); !ok || err != nil || auth.TokenID(redeemed) != auth.TokenID(token) {
			t.Errorf("%s does not take the password: %v", key, err)
		}
		if bytes.Contains(wrapped.Identifier, key.Signature(claims)) || strings.Contains(string(wrapped.Identifier), redeemed) {
			t.Error("the identifier holds a signature")
		}
		for start := range len(wrapped.Identifier) - 31 {
			if _, ok := Redeem(wrapped.Identifier, auth.Keys{key}, knowing(wrapped.Identifier[start:start+32])); ok {
				t.Error("a part of the identifier serves as the password")
			}
		}
	}
	if _, ok := Redeem(wrapped.Identifier, auth.Keys{auth.NewKey()}, knowing(wrapped.Password)); ok {
		t.Error("another cluster takes the token")
	}
	unkeyed := Wrap(auth.Key{}.Sign(&api.Claims{}), KindMasterAtNode, "")
	if _, ok := Redeem(unkeyed.Identifier, auth.Keys{nil}, knowing(unkeyed.Password)); ok {
		t.Error("a node with no key takes a token")
	}
}

func TestAMasterGetsItsOwnTokenAndKeepsTheOthers(t *testing.T) {
	token := func(attempt string) string {
		return auth.Key("k").Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER, Subject: attempt})
	}
	launcher, own := token("appattempt_1_0001_000001"), token("appattempt_1_0002_000001")
	file, err := Parse(ForMaster(ForMaster(sample.Bytes(), launcher), own))
	if err != nil || len(file.Tokens) != 2 || !reflect.DeepEqual(file.Tokens[0], sample.Tokens[0]) || Unwrap(file.Tokens[1].Value) != own || len(file.Secrets) != 1 {
		t.Errorf("got %v, %v", file, err)
	}
	if file, _ := Parse(ForMaster(nil, own)); len(file.Tokens) != 1 {
		t.Errorf("a launch with no credentials gets %v", file)
	}
	if got := ForMaster([]byte("a secret"), own); string(got) != "a secret" {
		t.Errorf("another program's credentials became %q", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Bytes())
	f.Add([]byte("HDTS\x01\x02\x0a\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ParseToken(data)
		if _, ok := Redeem(data, auth.Keys{auth.Key("k")}, knowing(data)); ok {
			t.Error("bytes pass as their own password")
		}
		if file, err := Parse(data); err == nil {
			if again, err := Parse(file.Bytes()); err != nil || !bytes.Equal(again.Bytes(), file.Bytes()) {
				t.Errorf("%v is read back as %v, %v", file, again, err)
			}
		}
	})
}

func TestTinyEntriesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	file := protowire.AppendBytes([]byte(magic+"\x01"), bytes.Repeat([]byte{0x0a, 0}, 1<<20))
	identifier, err := proto.Marshal(&yarnpb.Identifier{Claims: new("claims"), MaskedPasswords: make([][]byte, 1<<20)})
	if err != nil {
		t.Fatal(err)
	}
	for name, refused := range map[string]func() bool{
		"a file": func() bool {
			_, err := Parse(file)
			return err != nil && strings.Contains(err.Error(), "more than 10000 entries")
		},
		"an identifier": func() bool { return Unwrap(Token{Identifier: identifier}, auth.Key("key")) == "" },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		ok := refused()
		if runtime.ReadMemStats(&after); !ok || after.TotalAlloc-before.TotalAlloc > 1<<20 {
			t.Errorf("%s: refused is %t, after %d MiB", name, ok, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}
