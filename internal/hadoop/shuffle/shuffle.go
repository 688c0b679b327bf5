// Package shuffle is the node service mapreduce_shuffle, which hands map output to reducers, and
// a client of it. Its wire format and its files are those of Hadoop's MapReduce and of Tez.
package shuffle

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/clew/clew/internal/hadoop/credentials"
)

// Service is the name under which a launch gives the node its key.
const Service = "mapreduce_shuffle"

// MaxMaps is the most outputs that one request may name. Hadoop's reducers name 20.
const MaxMaps = 1000

const (
	route           = "/mapOutput"
	urlHashHeader   = "UrlHash"
	replyHashHeader = "ReplyHash"
	// missingHeader is clew's own. It names the output for which a request failed.
	missingHeader = "Clew-Missing-Output"
	maxMapIDBytes = 200
	keyBytes      = 32
)

// Both sides send these, and refuse a peer that does not.
var protocol = map[string]string{"Name": "mapreduce", "Version": "1.0.0"}

func setProtocol(header http.Header) {
	for name, value := range protocol {
		header.Set(name, value)
	}
}

func speaksProtocol(header http.Header) bool {
	for name, value := range protocol {
		if header.Get(name) != value {
			return false
		}
	}
	return true
}

// Key is an application's secret, by which its reducers and the nodes know each other.
type Key []byte

// NewKey returns a random key.
func NewKey() Key {
	key := make(Key, keyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// String returns the secret itself, for ParseKey.
func (k Key) String() string { return base64.StdEncoding.EncodeToString(k) }

// ParseKey undoes Key.String.
func ParseKey(text string) (Key, error) {
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(key) == 0 {
		return nil, errors.New("the shuffle's key is missing or damaged")
	}
	return key, nil
}

// ServiceData is what a map task's launch has under Service.
func (k Key) ServiceData() []byte {
	return credentials.Token{Password: k, Kind: "mapreduce.job"}.Bytes()
}

func keyOf(serviceData []byte) (Key, error) {
	token, err := credentials.ParseToken(serviceData)
	if err != nil || len(token.Password) == 0 {
		return nil, errors.New("it is not a Hadoop job token with a password")
	}
	return token.Password, nil
}

func (k Key) hash(message string) string {
	mac := hmac.New(sha1.New, k)
	mac.Write([]byte(message))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (k Key) signed(message, hash string) bool {
	return hmac.Equal([]byte(k.hash(message)), []byte(hash))
}

// isMapID keeps an id, which comes from the network, to one element of a path.
func isMapID(id string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return len(id) <= maxMapIDBytes && strings.Trim(id, ".") != "" && strings.Trim(id, allowed) == ""
}
