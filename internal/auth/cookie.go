package auth

// SealCookie hides what a browser keeps for a manager. The key is not the one that seals the log.
func (k Key) SealCookie(content []byte) ([]byte, error) {
	aead, err := k.derive("cookie").cipher()
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, content, nil), nil
}

// UnsealCookie is the inverse of SealCookie.
func (k Key) UnsealCookie(sealed []byte) ([]byte, error) {
	aead, err := k.derive("cookie").cipher()
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, sealed, nil)
}
