package kafkaconf

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// pemBlock finds blocks whose line breaks are gone, as they are from a value that was continued with backslashes.
var pemBlock = regexp.MustCompile(`(-----BEGIN [A-Z0-9 ]+-----)([^-]*)(-----END [A-Z0-9 ]+-----)`)

func (s settings) tls() (*tls.Config, error) {
	config := &tls.Config{}
	if strings.EqualFold(s["ssl.endpoint.identification.algorithm"], "https") {
		s.take("ssl.endpoint.identification.algorithm")
	}
	trusted, err := s.store("ssl.truststore", "certificates")
	if err != nil {
		return nil, err
	}
	if trusted != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, errors.New("the trust store holds no certificate that can be read")
		}
	}
	own, err := s.store("ssl.keystore", "key", "certificate.chain")
	if err != nil || own == nil {
		return config, err
	}
	if strings.Contains(string(own), "ENCRYPTED") {
		return nil, errors.New("the key store's key is encrypted, which clew does not support; decrypt it with `openssl pkey`, into a file that only the manager can read")
	}
	certificate, err := tls.X509KeyPair(own, own)
	if err != nil {
		return nil, fmt.Errorf("the key store must hold a private key and its certificate: %w", err)
	}
	config.Certificates = []tls.Certificate{certificate}
	return config, nil
}

// store returns the PEM of a store, from its file or from the keys that hold it in line, or nil if there is none.
func (s settings) store(prefix string, inline ...string) ([]byte, error) {
	kind, location, content := s.take(prefix+".type"), s.take(prefix+".location"), ""
	for _, key := range inline {
		content += s.take(prefix + "." + key)
	}
	switch {
	case location == "" && content == "":
		return nil, nil
	case location != "" && content != "":
		return nil, fmt.Errorf("give %s.location or %s.%s, not both", prefix, prefix, inline[0])
	case location != "":
		var err error
		if content, err = readText(location); err != nil {
			return nil, fmt.Errorf("%s.location cannot be read: %w", prefix, withoutContent(err, location))
		}
	}
	const convert = "convert JKS with `keytool -importkeystore`, and PKCS12 with `openssl pkcs12 -nodes`"
	if kind != "" && !strings.EqualFold(kind, "PEM") {
		return nil, fmt.Errorf("%s.type must be PEM; %s", prefix, convert)
	}
	if !strings.Contains(content, "-----END ") {
		return nil, fmt.Errorf("%s is not whole PEM; in line, end each of its lines with a backslash; %s", prefix, convert)
	}
	return []byte(pemBlock.ReplaceAllStringFunc(content, func(block string) string {
		parts := pemBlock.FindStringSubmatch(block)
		return "\n" + parts[1] + "\n" + strings.Join(strings.Fields(parts[2]), "") + "\n" + parts[3] + "\n"
	})), nil
}

// withoutContent keeps a key that was pasted in place of a path out of the error.
func withoutContent(err error, location string) error {
	if strings.Contains(location, "-----") {
		return errors.New("it must be a file's path, and not its content")
	}
	return err
}
