package kafkaconf

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/eventlog"
)

func FuzzProperties(f *testing.F) {
	f.Add(login)
	f.Add("\uFEFFsecurity.protocol:ssl\r\nssl.truststore.certificates=-----BEGIN CERTIFICATE----- AA -----END CERTIFICATE-----")
	path := filepath.Join(f.TempDir(), "client.properties")
	f.Fuzz(func(t *testing.T, content string) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		file, err := read(path)
		if err != nil {
			require.Regexp(t, "^(line [0-9]+|the file) is not in the form", err.Error(), "it quotes nothing")
			return
		}
		maps.DeleteFunc(file, func(key, _ string) bool { return strings.HasSuffix(key, ".location") }) // No other file is opened.
		var options eventlog.KafkaOptions
		if file.apply(&options) == nil && options.SASL != nil {
			require.NotEmpty(t, options.SASL.User)
			require.NotEmpty(t, options.SASL.Password)
		}
	})
}

// FuzzLogin requires that any quoted name and password arrive as they are.
func FuzzLogin(f *testing.F) {
	f.Add("clew", "a\" username=\"b\\n';")
	quoted := strings.NewReplacer("\\", "\\\\", "\"", "\\\"", "\n", "\\n").Replace
	f.Fuzz(func(t *testing.T, user, password string) {
		if user == "" || password == "" || !utf8.ValidString(user) || strings.ContainsRune(user+" "+password, utf8.RuneError) {
			t.Skip()
		}
		got, err := settings{
			"sasl.mechanism": "PLAIN", "sasl.jaas.config": "a.Module required username=\"" + quoted(user) + "\" password=\"" + quoted(password) + "\";",
		}.sasl()
		require.NoError(t, err)
		require.Equal(t, &eventlog.SASL{Mechanism: "PLAIN", User: user, Password: password}, got)
	})
}
