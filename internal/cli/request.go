package cli

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/web/readahead"
	"github.com/weir/weir/internal/web/request"
)

// flagRequest is the request that the flags of explain or audit describe.
// No error about it repeats a header or a body, which may be a credential.
type flagRequest struct {
	request.Sample
	headers, attributes []string
	bodyText            string // or @FILE
}

func (r *flagRequest) addFlags(f *pflag.FlagSet) {
	f.StringArrayVarP(&r.headers, "header", "H", nil, "a request header, as `'NAME: VALUE'`; may be repeated")
	f.StringVar(&r.bodyText, "body", "", "the body as `TEXT`, or @FILE; it is JSON unless -H gives a Content-Type")
	parsedVar(f, &r.IP, request.ParseIP, "ip", request.SampleIP,
		"the `ADDRESS` that the policy sees the connection come from")
	f.StringArrayVar(&r.attributes, "attribute", nil,
		"`NAME=VALUE` for tenant, user, key, plan or attr.NAME, in place of a credential; may be repeated")
}

// complete fills in what follows from the flags.
func (r *flagRequest) complete(flags *pflag.FlagSet) (err error) {
	if r.Header, err = parseHeaders(r.headers); err != nil {
		return blame(flags, "header", err)
	}
	if r.bodyText != "" {
		if r.Body, err = readBody(r.bodyText); err != nil {
			return blame(flags, "body", err)
		}
	}
	r.Complete()
	return nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf(`header %d is not a name and a value; write it in quotes, as in -H "X-API-Key: …"`, i+1)
		}
		header.Add(name, value)
	}
	return header, nil
}

// readBody keeps a file's bytes as they are, since a body need not be text.
func readBody(text string) ([]byte, error) {
	name, isFile := strings.CutPrefix(text, "@")
	if !isFile {
		return []byte(text), nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// More than a limit ever reads, so that a long body is refused as the server refuses it.
	return io.ReadAll(io.LimitReader(file, readahead.MaxRead+1))
}

// judge finds what the command's policy applies to the request at that time.
func (r *flagRequest) judge(cmd *cobra.Command, now time.Time) (*enforce.Judgement, error) {
	p, err := loadPolicy(cmd)
	if err != nil {
		return nil, err
	}
	req, err := r.Build(request.Everything)
	if err != nil {
		return nil, err
	}
	if req.Caller, err = parseCaller(r.attributes); err != nil {
		return nil, blame(cmd.Flags(), "attribute", err)
	}

	if req.Caller == nil && p.Identify.ReadsRecord() && sendsCredential(req, p) {
		cmd.PrintErrln("The record's tenants and keys are not read here, so such a key counts as unknown. " +
			"Say who calls with --attribute, or ask a server with weir usage.")
	}
	warnings := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	enforcer, err := enforce.New(p, enforce.Config{
		Logger: warnings, Transient: true, Explaining: true, Clock: func() time.Time { return now },
	})
	if err != nil {
		return nil, blame(cmd.Flags(), "policy", cannotUse(flagText(cmd, "policy"), err))
	}
	defer enforcer.Close()
	judgement, refusal := enforcer.Judge(cmd.Context(), req)
	if refusal != nil {
		return nil, fmt.Errorf("under the policy this request would get %d %s: %s",
			refusal.Status, refusal.Code, refusal.Detail)
	}
	return judgement, nil
}

func sendsCredential(req *request.Request, p *policy.Policy) bool {
	names := append(p.Identify.CredentialHeaders(), "Authorization")
	return slices.ContainsFunc(names, func(name string) bool { return req.Header.Get(name) != "" })
}

// parseCaller returns nil if there are no attributes, so that the policy's sources are asked.
func parseCaller(attributes []string) (*request.Caller, error) {
	caller := &request.Caller{Source: "--attribute"}
	var seen []policy.Attr
	for i, pair := range attributes {
		name, value, _ := strings.Cut(pair, "=")
		if strings.TrimSpace(value) == "" {
			return nil, fmt.Errorf("attribute %d is not a name and a value, such as plan=pro", i+1)
		}
		attr, err := policy.ParseAttr(strings.TrimSpace(name))
		switch {
		case err != nil:
			return nil, err
		case slices.Contains(seen, attr):
			return nil, fmt.Errorf("%v is given twice", attr)
		case !caller.Set(attr.String(), value):
			return nil, fmt.Errorf("%v comes from the request; give tenant, user, key, plan or attr.NAME", attr)
		}
		seen = append(seen, attr)
	}
	return caller.OrNil(), nil
}
