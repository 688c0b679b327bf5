// Package s3 addresses and signs requests to S3, and reads its refusals. It uses Amazon's signer
// alone, because every process of clew's, each master and supervisor too, pays for the start of a whole SDK.
package s3

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"
)

// SignedFor is how long a signed URL holds, which is the most that S3 allows.
const SignedFor = 7 * 24 * time.Hour

// Object is a key, or a prefix of keys, in a bucket.
type Object struct{ Bucket, Key string }

var bucketForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// IsURL reports whether a location is meant as one in S3. Hadoop's s3a:// is too.
func IsURL(location string) bool {
	return strings.HasPrefix(location, "s3://") || strings.HasPrefix(location, "s3a://")
}

// Parse reads s3://BUCKET/KEY. As in Amazon's tools, the key is taken as it is written.
func Parse(location string) (Object, error) {
	_, rest, _ := strings.Cut(location, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	if !IsURL(location) || !bucketForm.MatchString(bucket) { // It is not repeated: it may hold a password.
		return Object{}, errors.New("an S3 URL is s3://BUCKET/KEY; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return Object{bucket, key}, nil
}

func (o Object) String() string { return "s3://" + o.Bucket + "/" + o.Key }

// Request returns a signed request. The signature does not cover a body, which the caller may add.
func (s Settings) Request(ctx context.Context, method string, object Object, query url.Values) (*http.Request, error) {
	return s.sign(ctx, method, object, query, v4.SignatureTypeHeader, time.Now())
}

// SignURL returns a URL with which anybody can read one object, as these credentials, until SignedFor after now.
func (s Settings) SignURL(object Object, now time.Time) (string, error) {
	query := url.Values{}
	if s.credentials.AccessKeyID != "" {
		query.Set("X-Amz-Expires", strconv.Itoa(int(SignedFor.Seconds())))
	}
	request, err := s.sign(context.Background(), http.MethodGet, object, query, v4.SignatureTypeQueryString, now)
	if err != nil {
		return "", err
	}
	return request.URL.String(), nil
}

func (s Settings) sign(ctx context.Context, method string, object Object, query url.Values, place v4.SignatureType, now time.Time) (*http.Request, error) {
	u, err := s.locate(object)
	if err != nil {
		return nil, err
	}
	u.RawQuery = escape(query.Encode())
	request, err := http.NewRequestWithContext(ctx, method, u.String(), nil)
	if err != nil || s.credentials.AccessKeyID == "" {
		return request, err
	}
	signer := sigv4.New(func(o *v4.SignerOptions) {
		o.DisableDoublePathEscape, o.AddPayloadHashHeader = true, place == v4.SignatureTypeHeader
	})
	return request, signer.SignRequest(&sigv4.SignRequestInput{
		Request: request, PayloadHash: v4.UnsignedPayload(), Credentials: s.credentials,
		Service: "s3", Region: s.regionOrDefault(), Time: now, SignatureType: place,
	})
}

// WithoutSignature returns a URL as it would be however and whenever it was signed, and whether it was.
func WithoutSignature(u url.URL) (_ string, signed bool) {
	query := u.Query()
	if !query.Has("X-Amz-Signature") {
		return u.String(), false
	}
	for name := range query {
		if strings.HasPrefix(name, "X-Amz-") {
			delete(query, name)
		}
	}
	u.RawQuery = query.Encode()
	return u.String(), true
}

var remedies = map[string]string{
	"AccessDenied":          "check the credentials' rights, and that neither they nor a signed URL have expired",
	"ExpiredToken":          "renew the credentials",
	"InvalidAccessKeyId":    "check AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL",
	"NoSuchBucket":          "create the bucket, or correct its name",
	"RequestTimeTooSkewed":  "set this machine's clock",
	"SignatureDoesNotMatch": "check AWS_SECRET_ACCESS_KEY",
}

// Refusal words an answer that is no success, and returns S3's code for it, if it has one. The
// server's own words are left out, since they may quote a signature.
func Refusal(response *http.Response) (words, code string) {
	var body struct{ Code, Region string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&body) // It need not be from S3.
	words = fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if len(body.Code) <= 64 && wordForm.MatchString(body.Code) {
		words += " (" + body.Code + ")"
	}
	if body.Region == "" && response.StatusCode == http.StatusMovedPermanently {
		body.Region = response.Header.Get("X-Amz-Bucket-Region")
	}
	if body.Region != "" {
		words += fmt.Sprintf("; set AWS_REGION to %.40q", body.Region)
	} else if remedy := remedies[body.Code]; remedy != "" {
		words += "; " + remedy
	}
	return words, body.Code
}
