package proxy

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/enforce"
)

// All callers share the provider's account, so the provider cannot keep them from each other's stored responses.
// Each id that a caller is given therefore ends with a signature of who got it, which is checked and removed when the
// id comes back. Nothing is stored, so any instance can check it.
//
// The signature has two tags, and either will do. That by the provider's key outlasts the fleet's secret, which a
// restart or a flush can lose and which regions do not share. That by the fleet's secret outlasts a change of key.

const (
	signatureMark = "_w"
	tagSize       = 11 // characters, for 64 bits
	signatureSize = len(signatureMark) + 2*tagSize
)

// signer signs ids for one caller.
type signer struct {
	owner       string
	providerKey string
	fleet       []string // secrets, of which the first signs
}

func (k *Key) signerFor(j *enforce.Judgement) signer {
	s := signer{providerKey: *k.secret.Load(), fleet: j.Lent.Secrets}
	if len(j.Policy.Identify.Sources) > 0 { // or else nothing tells callers apart
		attribute, value := j.Subject()
		s.owner = attribute + "=" + value
	}
	return s
}

func (s signer) tag(secret, id string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	owner := sha256.Sum256([]byte(s.owner)) // of one length, so that it cannot run on into the id
	mac.Write([]byte("stored object\x00" + string(owner[:]) + id))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:8])
}

func (s signer) signature(id string) string {
	return signatureMark + s.tag(s.providerKey, id) + s.tag(s.fleet[0], id)
}

// owns reports whether an id was signed for this caller.
func (s signer) owns(signed string) bool {
	end := len(signed) - signatureSize
	if end <= 0 || !strings.HasPrefix(signed[end:], signatureMark) {
		return false
	}
	tags := signed[end+len(signatureMark):]
	isBy := func(secret, tag string) bool { return hmac.Equal([]byte(s.tag(secret, signed[:end])), []byte(tag)) }
	owned := isBy(s.providerKey, tags[:tagSize])
	for _, secret := range s.fleet {
		owned = owned || isBy(secret, tags[tagSize:])
	}
	return owned
}

// canUnsign reports whether a signature is written plainly at the end of its string, so that the rest stays a string.
func canUnsign(r llm.Reference) bool {
	return json.Valid(r.Text) && bytes.HasSuffix(r.Text, []byte(r.ID[len(r.ID)-signatureSize:]+`"`))
}

// unsignBody takes the signatures and the dropped ids out of the body that has been read. Spaces take their place, so
// its length stays.
func unsignBody(lent *enforce.Lent) {
	for _, member := range lent.Dropped {
		for i := range member {
			member[i] = ' '
		}
	}
	for _, r := range lent.Signed {
		end := len(r.Text) - len(`"`) - signatureSize
		copy(r.Text[end:], `"`+strings.Repeat(" ", signatureSize))
	}
}

// unsignPath takes the caller's signatures out of a path.
func (s signer) unsignPath(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if s.owns(segment) {
			segments[i] = segment[:len(segment)-signatureSize]
		}
	}
	return strings.Join(segments, "/")
}

// signIDs signs the ids in a provider's answer.
func (k *Key) signIDs(response *http.Response, j *enforce.Judgement) {
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Encoding") != "" {
		return
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{j.Lent.Signs.ExtendIDs(response.Body, k.signerFor(j).signature), response.Body}
	response.ContentLength = -1
	response.Header.Del("Content-Length")
}
