package eventlog

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"hash"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

// selfSigned makes one certificate to serve as authority, broker and client, and writes it as Kafka reads it.
func selfSigned(t *testing.T) (config *tls.Config, keyStore, trustStore string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "clew test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	keyStore, trustStore = filepath.Join(t.TempDir(), "key.pem"), filepath.Join(t.TempDir(), "trust.pem")
	require.NoError(t, os.WriteFile(keyStore, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public...), 0o600))
	require.NoError(t, os.WriteFile(trustStore, public, 0o600))
	config = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	require.True(t, config.RootCAs.AppendCertsFromPEM(public))
	return config, keyStore, trustStore
}

func addScramUser(t *testing.T, admin Store, mechanism kafka.ScramMechanism, digest func() hash.Hash) {
	const iterations = 4096
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(digest, "right", salt, iterations, digest().Size())
	require.NoError(t, err)
	reply, err := admin.(*kafkaStore).client.AlterUserScramCredentials(t.Context(), &kafka.AlterUserScramCredentialsRequest{
		Upsertions: []kafka.UserScramCredentialsUpsertion{{Name: "clew", Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted}},
	})
	require.NoError(t, err)
	require.NoError(t, reply.Results[0].Error)
}

func TestTLSAndLogins(t *testing.T) {
	testpeer.Long(t)
	withCertificate, keyStore, trustStore := selfSigned(t)
	trusting := &tls.Config{RootCAs: withCertificate.RootCAs}
	mutual, login := fmt.Sprint("127.0.0.1:", testpeer.FreePort(t)), fmt.Sprint("127.0.0.1:", testpeer.FreePort(t))
	broker := testpeer.KafkaWith(t, func(clients, controller string) string {
		return fmt.Sprintf(`listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,SSL://%[3]s,SASL_SSL://%[4]s
advertised.listeners=PLAINTEXT://%[1]s,SSL://%[3]s,SASL_SSL://%[4]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s
ssl.truststore.type=PEM
ssl.truststore.location=%[6]s
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_clew="right";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`, clients, controller, mutual, login, keyStore, trustStore)
	})
	admin := kafkaWith(t, newTopicOptions(broker))
	addScramUser(t, admin, kafka.ScramMechanismSha256, sha256.New)
	addScramUser(t, admin, kafka.ScramMechanismSha512, sha512.New)

	for name, c := range map[string]struct {
		address string
		tls     *tls.Config
		sasl    *SASL
		refusal string
	}{
		"mutual TLS":            {mutual, withCertificate, nil, ""},
		"PLAIN":                 {login, trusting, &SASL{"PLAIN", "clew", "right"}, ""},
		"SCRAM-SHA-256":         {login, trusting, &SASL{"SCRAM-SHA-256", "clew", "right"}, ""},
		"SCRAM-SHA-512":         {login, trusting, &SASL{"SCRAM-SHA-512", "clew", "right"}, ""},
		"wrong password":        {login, trusting, &SASL{"SCRAM-SHA-512", "clew", "wrong"}, "check the credentials"},
		"no login":              {login, trusting, nil, "TLS or a login"},
		"no client certificate": {mutual, trusting, nil, "TLS"},
		"unknown authority":     {mutual, &tls.Config{RootCAs: x509.NewCertPool()}, nil, "check the certificates"},
		"no TLS":                {mutual, nil, nil, "TLS or a login"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := newTopicOptions()
			options.Brokers, options.TLS, options.SASL = []string{c.address}, c.tls, c.sasl
			store, err := OpenKafka(t.Context(), options)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				t.Log(err)
				return
			}
			closeAtEnd(t, store, err)
			require.Equal(t, write(t, NewWriter(store, Position{}), 2), history(t, store))
		})
	}
}
