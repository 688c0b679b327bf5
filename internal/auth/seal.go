package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Seal hides a spec's secrets. The seal opens only for the same application.
func (k Key) Seal(spec *api.LaunchSpec, applicationID string) (*api.SealedLaunch, error) {
	secrets, err := proto.Marshal(&api.LaunchSpec{
		Environment: spec.GetEnvironment(), Credentials: spec.GetCredentials(), ServiceData: spec.GetServiceData(),
		Files: secretFiles(spec),
	})
	if err != nil {
		return nil, err
	}
	open := proto.CloneOf(spec)
	open.Credentials, open.ServiceData = nil, nil
	for name := range open.Environment {
		open.Environment[name] = ""
	}
	hideURLs(open)
	sealed := &api.SealedLaunch{Open: open}
	if len(secrets) > 0 {
		aead, err := k.cipher()
		if err != nil {
			return nil, err
		}
		sealed.KeyId, sealed.Secrets = k.ID(), aead.Seal(nil, nil, secrets, []byte(applicationID))
	}
	return sealed, nil
}

// Unseal is the inverse of Seal.
func (k Key) Unseal(sealed *api.SealedLaunch, applicationID string) (*api.LaunchSpec, error) {
	spec := &api.LaunchSpec{}
	proto.Merge(spec, sealed.GetOpen())
	if len(sealed.GetSecrets()) == 0 {
		return spec, nil
	}
	aead, err := k.cipher()
	if err != nil {
		return nil, err
	}
	secrets, err := aead.Open(nil, nil, sealed.GetSecrets(), []byte(applicationID))
	if err != nil {
		return nil, fmt.Errorf("the secrets of %s were sealed with key %s, and do not open with %s", applicationID, sealed.GetKeyId(), k)
	}
	return spec, mergeSecrets(spec, secrets)
}

func (k Key) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k.derive("seal"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
