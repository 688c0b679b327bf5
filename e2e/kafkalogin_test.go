package e2e

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

const kafkaPassword = "correct horse"

// guardedBroker has a listener for each way to log in, and refuses whatever no ACL allows.
type guardedBroker struct {
	t *testing.T
	// listeners are addresses by the listener's name. On PLAINTEXT and TLS nobody logs in, and nobody is refused.
	listeners  map[string]string
	trust, own string // PEM files.
}

func startGuardedBroker(t *testing.T) *guardedBroker {
	s := newSandbox(t)
	certificate, key := testpeer.SelfSigned(t, "clew")
	b := &guardedBroker{t: t, listeners: map[string]string{}, trust: s.write("ca.pem", certificate), own: s.write("own.pem", key+certificate)}
	b.listeners["PLAINTEXT"] = testpeer.KafkaWith(t, func(clients, controller string) string {
		advertised := "PLAINTEXT://" + clients
		settings := ""
		for _, name := range []string{"TLS", "MUTUAL", "SASL_SSL", "SASL_PLAINTEXT"} {
			b.listeners[name] = fmt.Sprint("127.0.0.1:", testpeer.FreePort(t))
			advertised += "," + name + "://" + b.listeners[name]
			if strings.HasPrefix(name, "SASL") {
				settings += fmt.Sprintf(`listener.name.%[1]s.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_clew=%[2]q user_auditor=%[2]q user_stranger=%[2]q;
listener.name.%[1]s.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.%[1]s.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`, strings.ToLower(name), kafkaPassword)
			}
		}
		return settings + fmt.Sprintf(`listeners=%[1]s,CONTROLLER://%[2]s
advertised.listeners=%[1]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=%[3]s
ssl.truststore.type=PEM
ssl.truststore.location=%[4]s
listener.name.mutual.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
`, advertised, controller, b.own, b.trust)
	}).Addr

	for mechanism, digest := range map[kafka.ScramMechanism]func() hash.Hash{kafka.ScramMechanismSha256: sha256.New, kafka.ScramMechanismSha512: sha512.New} {
		const iterations = 4096
		salt := []byte(rand.Text())
		salted, err := pbkdf2.Key(digest, kafkaPassword, salt, iterations, digest().Size())
		require.NoError(t, err)
		reply, err := b.client("").AlterUserScramCredentials(t.Context(), &kafka.AlterUserScramCredentialsRequest{
			Upsertions: []kafka.UserScramCredentialsUpsertion{{Name: "clew", Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted}},
		})
		require.NoError(t, err)
		require.NoError(t, reply.Results[0].Error)
	}
	return b
}

// client logs in as a user or, given none, is the broker's administrator.
func (b *guardedBroker) client(user string) *kafka.Client {
	transport, address := &kafka.Transport{}, b.listeners["PLAINTEXT"]
	if user != "" {
		transport.SASL, address = plain.Mechanism{Username: user, Password: kafkaPassword}, b.listeners["SASL_PLAINTEXT"]
	}
	b.t.Cleanup(transport.CloseIdleConnections)
	return &kafka.Client{Addr: kafka.TCP(address), Transport: transport, Timeout: patience}
}

// allow gives a topic the ACLs of docs/security.md, and waits until the broker applies them.
func (b *guardedBroker) allow(topic string) {
	var entries []kafka.ACLEntry
	for user, operations := range map[string][]kafka.ACLOperationType{
		"clew":    {kafka.ACLOperationTypeRead, kafka.ACLOperationTypeWrite, kafka.ACLOperationTypeCreate, kafka.ACLOperationTypeDescribeConfigs},
		"auditor": {kafka.ACLOperationTypeRead},
	} {
		for _, operation := range operations {
			entries = append(entries, kafka.ACLEntry{
				ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ResourcePatternType: kafka.PatternTypeLiteral,
				Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kafka.ACLPermissionTypeAllow,
			})
		}
	}
	admin := b.client("")
	reply, err := admin.CreateACLs(b.t.Context(), &kafka.CreateACLsRequest{ACLs: entries})
	require.NoError(b.t, err)
	for _, err := range reply.Errors {
		require.NoError(b.t, err)
	}
	eventually(b.t, "the broker has the ACLs", func() bool {
		known, err := admin.DescribeACLs(b.t.Context(), &kafka.DescribeACLsRequest{Filter: kafka.ACLFilter{
			ResourceTypeFilter: kafka.ResourceTypeTopic, ResourceNameFilter: topic, ResourcePatternTypeFilter: kafka.PatternTypeLiteral,
			Operation: kafka.ACLOperationTypeAny, PermissionType: kafka.ACLPermissionTypeAny,
		}})
		require.NoError(b.t, err)
		return len(known.Resources) == 1 && len(known.Resources[0].ACLs) == len(entries)
	})
}

func (b *guardedBroker) flags(s *sandbox, listener, topic, settings string) []string {
	return []string{"--kafka", b.listeners[listener], "--topic", topic, "--kafka-config", s.write(rand.Text(), settings)}
}

func (b *guardedBroker) tls(protocol string) string {
	return "security.protocol=" + protocol + "\nssl.truststore.location=" + b.trust + "\n"
}

func kafkaLogin(mechanism, user, password string) string {
	return fmt.Sprintf("sasl.mechanism=%s\nsasl.jaas.config=a.LoginModule required username=%q password=%q;\n", mechanism, user, password)
}

func TestAClusterRunsOnAGuardedBroker(t *testing.T) {
	b := startGuardedBroker(t)
	runJob := func(t *testing.T, listener, topic, settings string) *testCluster {
		b.allow(topic)
		s := newSandbox(t)
		c := s.up(b.flags(s, listener, topic, settings)...)
		require.Equal(t, "sealed\n", c.must("run", "--", "echo", "sealed"))
		return c
	}

	t.Run("SCRAM over TLS, and only the managers write", func(t *testing.T) {
		c := runJob(t, "SASL_SSL", "clew", b.tls("SASL_SSL")+kafkaLogin("SCRAM-SHA-512", "clew", kafkaPassword))
		as := func(user string) []string {
			return b.flags(c.sandbox, "SASL_SSL", "clew", b.tls("SASL_SSL")+kafkaLogin("PLAIN", user, kafkaPassword))
		}
		require.NotZero(t, c.verified(as("auditor")...).Events)
		c.fails("ACLs", append([]string{"audit", "verify"}, as("stranger")...)...)

		ctx := t.Context()
		written, err := b.client("auditor").Produce(ctx, &kafka.ProduceRequest{
			Topic: "clew", RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(kafka.Record{Value: kafka.NewBytes([]byte("a record"))}),
		})
		require.NoError(t, err)
		require.ErrorIs(t, written.Error, kafka.TopicAuthorizationFailed)
		deleted, err := b.client("clew").DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{"clew"}})
		require.NoError(t, err)
		require.ErrorIs(t, deleted.Errors["clew"], kafka.TopicAuthorizationFailed)
		altered, err := b.client("clew").IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: "clew", Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: "1"}},
		}}})
		require.NoError(t, err)
		require.ErrorIs(t, altered.Resources[0].Error, kafka.TopicAuthorizationFailed)
		require.NotContains(t, c.manager.stop().stderr, kafkaPassword)
	})

	for name, way := range map[string]struct{ listener, settings, refusal string }{
		"TLS":                     {listener: "TLS", settings: b.tls("SSL")},
		"mutual-TLS":              {listener: "MUTUAL", settings: b.tls("SSL") + "ssl.keystore.location=" + b.own},
		"PLAIN":                   {listener: "SASL_SSL", settings: b.tls("SASL_SSL") + kafkaLogin("PLAIN", "clew", kafkaPassword)},
		"SCRAM-256-without-TLS":   {listener: "SASL_PLAINTEXT", settings: "security.protocol=SASL_PLAINTEXT\n" + kafkaLogin("SCRAM-SHA-256", "clew", kafkaPassword)},
		"a-wrong-password":        {"SASL_SSL", b.tls("SASL_SSL") + kafkaLogin("SCRAM-SHA-512", "clew", "another"), "check the credentials"},
		"no-client-certificate":   {"MUTUAL", b.tls("SSL"), "TLS"},
		"an-unknown-authority":    {"TLS", "security.protocol=SSL", "check the certificates"},
		"a-login-that-only-reads": {"SASL_SSL", b.tls("SASL_SSL") + kafkaLogin("PLAIN", "auditor", kafkaPassword), "ACLs"},
	} {
		t.Run(name, func(t *testing.T) {
			testpeer.Long(t)
			if way.refusal == "" {
				runJob(t, way.listener, name, way.settings)
				return
			}
			b.allow(name)
			s := newSandbox(t)
			s.fails(way.refusal, append([]string{"rm", "--data", s.path("data"), "--listen", "127.0.0.1:0"}, b.flags(s, way.listener, name, way.settings)...)...)
		})
	}
}
