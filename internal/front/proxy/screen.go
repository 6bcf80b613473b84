package proxy

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
	"github.com/weir/weir/internal/web/route"
)

// modelPaths are the calls that cost: llm can meter, and those that only ask about them.
var modelPaths = map[string]*regexp.Regexp{
	http.MethodPost: regexp.MustCompile(`/(completions|embeddings|responses(/input_tokens|/compact|/[\w-]+/cancel)?|` +
		`v1/messages(/count_tokens)?|models/[^/]+:(generateContent|streamGenerateContent|embedContent|` +
		`batchEmbedContents|countTokens))$`),
	http.MethodGet:    regexp.MustCompile(`/(models(/[^/]+)?|responses/[\w-]+)$`),
	http.MethodDelete: regexp.MustCompile(`/responses/[\w-]+$`),
}

var errKeyWithheld = problem.New(http.StatusForbidden, enforce.NotAModelCall,
	"Only calls to a model are passed on, and requests on a route that has shared_account in the policy.")

func notOwned(place string) *problem.Error {
	return problem.New(http.StatusForbidden, enforce.NotYourObject,
		"The %s names something stored at the provider, and is not an id that this API gave to you. "+
			"Send the id as you were given it, or send the content itself. "+
			"Only a route that has shared_account in the policy takes other ids.", place)
}

// Screen decides whether a request may have the provider's key, and sets j.Lent if so. The key opens the whole
// account: its batches, which no budget would see, and all that any caller has stored there.
func (p *Proxy) Screen(e *enforce.Enforcer, j *enforce.Judgement) *problem.Error {
	if p.key == nil || j.Exempt || !p.lendsKey(p.pools.For(j)) {
		return nil // it goes without the key
	}
	isAnonymous := func(plan *policy.Plan) bool { return plan.Name == policy.Anonymous }
	if j.Caller == nil && len(j.Policy.Identify.Sources) > 0 && !slices.ContainsFunc(j.Policy.Plans, isAnonymous) {
		return enforce.ErrIdentityRequired
	}
	// /named/../v1/files matches /named/ under some readings only, and is forwarded as /v1/files.
	shared := slices.ContainsFunc(j.Matches, func(m route.Match) bool {
		return m.Certain && j.Policy.Routes[m.Route].SharedAccount
	})
	method := j.Request.Method
	path := route.RemoveDotSegments(j.Request.Path)
	isCall := modelPaths[method] != nil && modelPaths[method].MatchString(path) && llm.IsPlainPath(path)
	if method == http.MethodTrace || !isCall && !shared { // the answer to TRACE repeats the request
		return errKeyWithheld
	}
	j.Lent = &enforce.Lent{Secrets: e.Fleet().Secrets()}
	if !isCall {
		return nil
	}
	return p.key.screenCall(j, path, shared)
}

// screenCall refuses a model call that refers to anything stored which is not its caller's own, unless that is shared.
func (k *Key) screenCall(j *enforce.Judgement, path string, shared bool) *problem.Error {
	signer := k.signerFor(j)
	req := j.Request
	id := llm.Fetched(path)
	isFetch := id != "" && (req.Method != http.MethodPost || strings.HasSuffix(path, "/cancel"))
	if isFetch && !shared && !signer.owns(id) {
		return notOwned("path")
	}
	body, err := req.Body(j.Owner(), readahead.MaxRead)
	if err != nil {
		return err
	}
	references, err := llm.References(body.Bytes())
	if err != nil {
		return err
	}
	for _, r := range references {
		switch {
		case signer.owns(r.ID) && canUnsign(r):
			j.Lent.Signed = append(j.Lent.Signed, r)
		case shared:
		case r.Optional != nil:
			j.Lent.Dropped = append(j.Lent.Dropped, r.Optional)
		default:
			return notOwned("field " + r.Member)
		}
	}
	// Of a chat, only the sound is stored.
	api := llm.Detect(path, req.Header)
	if api.GivesIDs() && (isFetch || req.Method == http.MethodPost) &&
		(api != llm.OpenAIChat || bytes.Contains(body.Bytes(), []byte(`"audio"`))) {
		j.Lent.Signs = api
	}
	return nil
}
