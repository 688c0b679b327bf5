// Package kafkaconf reads the TLS and SASL settings of a Kafka client's properties file, the one that
// Kafka's own tools take as --command-config. No error or warning holds a value from the file, but for a path.
package kafkaconf

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/clew/clew/eventlog"
)

// maxFileBytes has room for every public authority's certificate, several times over.
const maxFileBytes = 4 << 20

// settingName tells a key from a stray line, which may be part of a password or a private key.
var settingName = regexp.MustCompile(`^[a-z][a-z0-9]*(\.[a-z0-9]+)+$|^acks$|^retries$`)

// Apply sets TLS and SASL from a file, and returns a warning for each setting that has no effect.
// With no path it does nothing.
func Apply(path string, options *eventlog.KafkaOptions) (warnings []string, err error) {
	if path == "" {
		return nil, nil
	}
	file, err := read(path)
	if err == nil {
		err = file.apply(options)
	}
	if err != nil {
		return nil, fmt.Errorf("--kafka-config %s: %w", path, err)
	}
	strays := 0
	for _, key := range slices.Sorted(maps.Keys(file)) {
		if settingName.MatchString(key) {
			warnings = append(warnings, fmt.Sprintf("%s: %s is ignored: %s", path, key, whyIgnored(key)))
		} else {
			strays++
		}
	}
	if strays > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: lines that are not settings are ignored (%d); a value goes on to the next line only after a backslash", path, strays))
	}
	return warnings, nil
}

func whyIgnored(key string) string {
	switch key {
	case "bootstrap.servers":
		return "--kafka names the brokers"
	case "ssl.endpoint.identification.algorithm":
		return "clew always checks the broker's name"
	case "sasl.mechanism", "sasl.jaas.config", "ssl.truststore.type", "ssl.truststore.location", "ssl.truststore.certificates",
		"ssl.keystore.type", "ssl.keystore.location", "ssl.keystore.key", "ssl.keystore.certificate.chain":
		return "security.protocol does not call for it"
	}
	return "clew does not support it"
}

// settings holds the keys that have not been taken yet.
type settings map[string]string

func (s settings) take(key string) string {
	value := strings.TrimSpace(s[key])
	delete(s, key)
	return value
}

func read(path string) (settings, error) {
	content, err := readText(path)
	if err != nil {
		return nil, err
	}
	// The library takes a backslash before CR LF for the end of the value.
	content = strings.ReplaceAll(content, "\r\n", "\n") + "\n"
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(content))
	if err != nil { // Its words may quote the file.
		return nil, fmt.Errorf(`%s is not in the form KEY=VALUE; write a backslash as \\`, strings.ToLower(lineNumber.FindString(err.Error()+" the file")))
	}
	return parsed.Map(), nil
}

var lineNumber = regexp.MustCompile(`Line \d+|the file$`)

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("%s is over %d MiB, which is the limit", path, maxFileBytes>>20)
	}
	return string(content), err
}

func (s settings) apply(options *eventlog.KafkaOptions) (err error) {
	protocol := strings.ToUpper(s.take("security.protocol"))
	// Kafka's default is PLAINTEXT, but nobody names a file to get that.
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return errors.New("security.protocol must be set, to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, with no quotes and on a line of its own")
	}
	if strings.HasSuffix(protocol, "SSL") {
		if options.TLS, err = s.tls(); err != nil {
			return err
		}
	}
	if strings.HasPrefix(protocol, "SASL") {
		options.SASL, err = s.sasl()
	}
	return err
}

// A JAAS option's value is quoted either way, with Java's escapes, or is a bare word.
var (
	jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w$.-]+)(?:\s|;|$)`)
	jaasEscape = regexp.MustCompile(`\\.`)
	controls   = map[string]string{`\a`: "\a", `\b`: "\b", `\f`: "\f", `\n`: "\n", `\r`: "\r", `\t`: "\t", `\v`: "\v"}
)

func (s settings) sasl() (*eventlog.SASL, error) {
	login := &eventlog.SASL{Mechanism: strings.ToUpper(s.take("sasl.mechanism"))}
	if !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, login.Mechanism) {
		return nil, errors.New("sasl.mechanism must be set to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512; clew has no Kerberos or OAuth")
	}
	for _, option := range jaasOption.FindAllStringSubmatch(s.take("sasl.jaas.config"), -1) {
		switch name, value := option[1], unquote(option[2]); {
		case name == "username":
			login.User = value
		case name == "password":
			login.Password = value
		case name == "tokenauth" && strings.EqualFold(value, "true"):
			return nil, errors.New("sasl.jaas.config asks for a delegation token, which clew does not support; give a user's name and password")
		}
	}
	switch {
	case login.User == "" || login.Password == "":
		return nil, errors.New(`sasl.jaas.config must hold username="…" and password="…", in straight quotes; to go on to the next line, end the line with a backslash`)
	case strings.ContainsRune(login.User+login.Password, utf8.RuneError):
		return nil, errors.New("sasl.jaas.config is not UTF-8; save the file as UTF-8")
	}
	return login, nil
}

func unquote(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		if control, ok := controls[escape]; ok {
			return control
		}
		return escape[1:]
	})
}
