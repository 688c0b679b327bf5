package hrpc

import (
	"encoding/hex"
	"testing"
)

// javaNonce and javaAnswer are from a conversation with Hadoop's own client.
const (
	javaNonce  = "FRSMGKZAU7CPH4N2D7KZKN26LA"
	javaAnswer = `charset=utf-8,username="CgVhbGljZaIGBWFsaWNl",realm="default",nonce="` + javaNonce + `",nc=00000001,` +
		`cnonce="ruR7WAVKAFvF9qXo/GqX48w+Z9jHBXlOBrYsdfxe",digest-uri="/default",maxbuf=65536,response=7abd15d8526a117d47d1155837660b8d,qop=auth`
)

func TestTheDigestIsJavas(t *testing.T) {
	password, _ := hex.DecodeString("e4cd899f7debe787bb1d0fd1556f4b04e0b28f1dffb739079392e198dcd68a8d")
	digest, err := parseDigest([]byte(javaAnswer), javaNonce)
	if err != nil || !digest.proves(password) || digest.proves(password[1:]) {
		t.Fatalf("got %+v, %v", digest, err)
	}
	if got := digest.ServerProof(password); got != "rspauth=926cdbc52c74863e2a6ea8da3428e614" {
		t.Errorf("the server's proof is %s", got)
	}
	if _, err := parseDigest([]byte(javaAnswer), "another"); err == nil {
		t.Error("an answer can be replayed")
	}
}

func FuzzDigest(f *testing.F) {
	f.Add([]byte(javaAnswer))
	f.Add([]byte(`a="\"",a=,"`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if digest, err := parseDigest(text, javaNonce); err == nil && digest.proves([]byte("not in the corpus")) {
			t.Errorf("%q proves a password that it never had", text)
		}
	})
}
