package kafkaconf

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testpeer"
)

const login = `# From the platform team
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="clew" \
    password="hunter2";
`

func save(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func apply(t *testing.T, content string) (options eventlog.KafkaOptions, warnings string, err error) {
	lines, err := Apply(save(t, content), &options)
	return options, strings.Join(lines, "\n"), err
}

// selfSigned makes one certificate to serve as authority, broker and client.
func selfSigned(t *testing.T) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "clew test"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func continued(value string) string {
	return strings.ReplaceAll(strings.TrimSpace(value), "\n", " \\\n  ")
}

func TestALoginReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(login)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean":            login,
		"CR LF":            strings.ReplaceAll(login, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(login, "\n", "\r"),
		"byte order mark":  "\uFEFF" + strings.SplitN(login, "\n", 2)[1],
		"UTF-16":           utf16,
		"no last newline":  strings.TrimSpace(login),
		"blanks and case":  strings.NewReplacer("protocol=SASL_SSL", "protocol : sasl_ssl  ", "=SCRAM", " = scram").Replace(login),
		"single quotes":    strings.ReplaceAll(login, `"`, "'"),
		"bare words":       strings.ReplaceAll(login, `"`, ""),
		"Latin-1 comments": "# caf\xe9\n" + login,
	} {
		options, warnings, err := apply(t, content)
		require.NoError(t, err, name)
		require.Empty(t, warnings, name)
		require.NotNil(t, options.TLS, name)
		require.Equal(t, &eventlog.SASL{Mechanism: "SCRAM-SHA-512", User: "clew", Password: "hunter2"}, options.SASL, name)
	}
}

func TestAPasswordKeepsItsOddCharacters(t *testing.T) {
	for written, want := range map[string]string{
		`a b;c=d#e`: `a b;c=d#e`, `${HOME}`: `${HOME}`, `q\\"q`: `q"q`, `b\\\\s`: `b\s`, `p\u00e4ß`: "päß", `x username='y' `: `x username='y' `,
	} {
		options, _, err := apply(t, strings.Replace(login, "hunter2", written, 1))
		require.NoError(t, err, written)
		require.Equal(t, &eventlog.SASL{Mechanism: "SCRAM-SHA-512", User: "clew", Password: want}, options.SASL)
	}
}

func TestStoresAreReadFromFilesAndInLine(t *testing.T) {
	certificate, key := selfSigned(t)
	for _, content := range []string{
		fmt.Sprintf("ssl.truststore.location=%s\nssl.keystore.location=%s\n", save(t, certificate), save(t, "Bag Attributes\n"+key+certificate)),
		fmt.Sprintf("ssl.truststore.certificates=%s\nssl.keystore.key=%s\nssl.keystore.certificate.chain=%s\n",
			continued(certificate), strings.ReplaceAll(key, "\n", `\n`), strings.ReplaceAll(certificate, "\n", "")),
	} {
		options, warnings, err := apply(t, "security.protocol=SSL\nssl.truststore.type=PEM\nssl.keystore.type=PEM\n"+content)
		require.NoError(t, err)
		require.Empty(t, warnings)
		require.Nil(t, options.SASL)
		_, err = options.TLS.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: options.TLS.RootCAs, DNSName: "127.0.0.1"})
		require.NoError(t, err)
	}
}

func TestSettingsWithNoEffectAreReportedWithoutTheirValues(t *testing.T) {
	options, warnings, err := apply(t, strings.Replace(login, "SASL_SSL", "SSL", 1)+
		"ssl.endpoint.identification.algorithm=\nssl.key.password=hunter2\nbootstrap.servers=k1:9092\nhunter2\n")
	require.NoError(t, err)
	require.Nil(t, options.SASL)
	require.False(t, options.TLS.InsecureSkipVerify)
	for _, want := range []string{
		"sasl.jaas.config is ignored: security.protocol", "ssl.key.password is ignored", "bootstrap.servers is ignored: --kafka",
		"algorithm is ignored: clew always checks", "not settings are ignored (1)",
	} {
		require.Contains(t, warnings, want)
	}
	require.NotContains(t, warnings, "hunter2")
}

func TestABadFileIsRefusedWithItsCauseAndNoSecret(t *testing.T) {
	certificate, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	const ssl = "security.protocol=SSL\n"
	for content, want := range map[string]string{
		ssl + "ssl.truststore.type=JKS\nssl.truststore.location=" + save(t, certificate): "ssl.truststore.type must be PEM",
		`security.protocol="SSL"`: "no quotes",
		"":                        "security.protocol must be set",
		strings.ReplaceAll(login[25:], "\n", " "):                                                         "security.protocol must be set",
		strings.Replace(login, "SCRAM-SHA-512", "GSSAPI", 1):                                              "no Kerberos",
		strings.ReplaceAll(login, ` \`, ""):                                                               "end the line with a backslash",
		strings.Replace(login, `"hunter2"`, "“hunter2”", 1):                                               "straight quotes",
		strings.Replace(login, `"hunter2"`, "hunter2!x", 1):                                               "straight quotes",
		strings.Replace(login, `hunter2`, "hunter2\xe9", 1):                                               "not UTF-8",
		strings.Replace(login, `hunter2`, `\uhunter2`, 1):                                                 "KEY=VALUE",
		strings.Replace(login, `2";`, `2" tokenauth=true;`, 1):                                            "delegation token",
		login + strings.Repeat("#", maxFileBytes):                                                         "over 4 MiB",
		ssl + "ssl.truststore.location=" + save(t, "\xfe\xed\xfe\xed"):                                    "keytool",
		ssl + "ssl.truststore.location=/nowhere/ca.pem":                                                   "/nowhere/ca.pem",
		ssl + "ssl.keystore.location=" + continued(key):                                                   "not its content",
		ssl + "ssl.keystore.key=" + key:                                                                   "whole PEM",
		ssl + "ssl.keystore.location=" + save(t, otherKey+certificate):                                    "does not match",
		ssl + "ssl.keystore.location=" + save(t, strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")): "openssl pkey",
	} {
		_, _, err := apply(t, content)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
		require.NotContains(t, err.Error(), strings.Split(key, "\n")[2])
	}
}

func TestARealBrokerAcceptsTheFile(t *testing.T) {
	testpeer.Long(t)
	certificate, key := selfSigned(t)
	trust, own := save(t, certificate), save(t, key+certificate)
	address := fmt.Sprint("127.0.0.1:", testpeer.FreePort(t))
	testpeer.KafkaWith(t, func(clients, controller string) string {
		return fmt.Sprintf(`listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,SASL_SSL://%[3]s
advertised.listeners=PLAINTEXT://%[1]s,SASL_SSL://%[3]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[4]s
ssl.truststore.type=PEM
ssl.truststore.location=%[5]s
listener.name.sasl_ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_clew="hunter2";
`, clients, controller, address, own, trust)
	})
	open := func(content string) error {
		options, _, err := apply(t, content)
		require.NoError(t, err)
		options.Brokers, options.Topic = []string{address}, "clew"
		store, err := eventlog.OpenKafka(t.Context(), options)
		if err == nil {
			_, err = eventlog.NewWriter(store, eventlog.Position{}).Append(t.Context(), 1, nil)
			require.NoError(t, store.Close())
		}
		return err
	}
	content := strings.Replace(login, "SCRAM-SHA-512", "PLAIN", 1) + "ssl.truststore.location=" + trust + "\nssl.keystore.location=" + own
	require.NoError(t, open(content))
	err := open(strings.Replace(content, "hunter2", "hunter3", 1))
	require.ErrorContains(t, err, "check the credentials")
	require.NotContains(t, err.Error(), "hunter3")
}
