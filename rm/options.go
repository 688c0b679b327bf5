package rm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/rm/internal/server"
)

// Auth is how a manager learns who calls.
type Auth string

const (
	// AuthToken needs a token that the cluster key signed, and always checks ACLs. It is the default.
	AuthToken Auth = "token"
	// AuthSimple believes the name that a caller gives, as YARN does.
	AuthSimple Auth = "simple"
)

// Defaults of Options.
const (
	DefaultListen = "127.0.0.1:8088"
	DefaultTopic  = "clew"
)

// Options describe a manager. Only DataDir is required.
type Options struct {
	// DataDir holds the embedded log, the projections, the cluster key and admin.token.
	DataDir string
	// Listen is HOST:PORT. Empty takes the configuration's address, or DefaultListen.
	Listen string
	// ConfDir holds Hadoop's XML files. Empty gives one queue with no limits.
	ConfDir string
	// Brokers and Topic put the log in Kafka. With no brokers it is embedded.
	Brokers []string
	Topic   string
	// KafkaConfig is a Kafka client's properties file, from which the TLS and SASL settings are taken.
	KafkaConfig string
	// KeyFile and Store, a folder or an s3:// or hdfs:// URL for uploads and kept logs, are inside DataDir by default. Managers of one log must share them.
	KeyFile string
	Store   string
	// KeptLogDir takes new logs instead, unless Store is given. It defaults to yarn.nodemanager.remote-app-log-dir.
	KeptLogDir string
	// LogRetention is how long the store keeps logs: by default as the configuration says, or 30 days. Negative is for ever.
	LogRetention time.Duration
	// OTLP is the URL of a collector. The OTEL_* variables apply too.
	OTLP string
	Auth Auth
	// AllowInsecure permits AuthSimple on an address that is not loopback.
	AllowInsecure bool
	// TLSCert and TLSKey are PEM files. With them the port speaks HTTPS.
	TLSCert, TLSKey string
	Logger          *slog.Logger
	// Adapters serve other protocols and pages. Only the clew command can make them.
	Adapters []adapter.OnManager
}

// resolve fills in the defaults, and refuses options that are unsafe or contradictory.
func (o Options) resolve(configuredListen string) (Options, error) {
	o.Listen, o.Auth, o.Logger = cmp.Or(o.Listen, configuredListen, DefaultListen), cmp.Or(o.Auth, AuthToken), cmp.Or(o.Logger, slog.Default())
	switch {
	case o.DataDir == "":
		return o, errors.New("a manager needs a data folder; name one with --data")
	case o.Auth != AuthToken && o.Auth != AuthSimple:
		return o, fmt.Errorf("--auth is %q; give %s or %s", o.Auth, AuthToken, AuthSimple)
	case o.Auth == AuthSimple && !o.AllowInsecure && !server.Loopback(o.Listen):
		return o, fmt.Errorf("with --auth simple, anyone who reaches %s can run commands on every node; listen on 127.0.0.1, use --auth token, or add --allow-insecure", o.Listen)
	case o.Topic != "" && o.Topic != DefaultTopic && len(o.Brokers) == 0:
		return o, errors.New("--topic names a topic in Kafka; add --kafka BROKERS, or leave it out")
	case o.KafkaConfig != "" && len(o.Brokers) == 0:
		return o, errors.New("--kafka-config goes only with --kafka")
	case o.TLSKey != "" && o.TLSCert == "":
		return o, errors.New("--tls-key needs --tls-cert")
	}
	o.Topic = cmp.Or(o.Topic, DefaultTopic)
	return o, nil
}
