package cli

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/front/admin"
)

const (
	adminTimeout   = 30 * time.Second
	maxAdminAnswer = 128 << 20 // the longest audit trail fits
)

// adminClient is a command that calls the admin API of a running server.
type adminClient struct {
	*cobra.Command
	fields []*pflag.Flag // what it sends: --max-wait is the field max_wait
	server *url.URL
	token  string

	caFile, certFile, keyFile string
	tls                       *tls.Config // nil without those
}

// withAdminClient makes run the action of cmd. The flags that cmd has so far are the fields of its call.
func withAdminClient(cmd *cobra.Command, run func(*adminClient) error, required ...string) *cobra.Command {
	c := &adminClient{Command: cmd}
	f := cmd.Flags()
	f.SortFlags = false
	f.VisitAll(func(flag *pflag.Flag) { c.fields = append(c.fields, flag) })
	addTenantFlag(cmd)
	parsedVar(f, &c.server, parseAdminURL, "admin", defaultAdmin, "the admin `ADDRESS` or URL of any one instance")
	parsedVar(f, &c.token, parseToken, "token", "", "the `SECRET` of one of the instance's tokens")
	c.addTLSFlags()
	addJSONFlag(cmd)
	cmd.Args = noArguments
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := readTenantFlag(cmd); err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(required), func(name string) bool { return hasValue(f, name) })
		if len(missing) > 0 {
			return wrongCall(cmd, "%s needs --%s", cmd.Name(), strings.Join(missing, " and --"))
		}
		if err := c.openTLS(); err != nil {
			return err
		}
		return run(c)
	}
	return cmd
}

// addAuditFlags adds the flags of a change that leaves an audit record.
func addAuditFlags(cmd *cobra.Command) {
	cmd.Flags().String("reason", "", "why, as `TEXT` for the audit trail")
	cmd.Flags().String("by", "", "the `NAME` for the audit trail (default: your login)")
}

func addForceFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("force", false, "go on although the subject has never been seen")
}

func login() string {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	return cmp.Or(os.Getenv("SUDO_USER"), account.Username)
}

// members returns the fields that have a value.
func (c *adminClient) members() map[string]any {
	members := map[string]any{}
	for _, flag := range c.fields {
		name := strings.ReplaceAll(flag.Name, "-", "_")
		value := flag.Value.String()
		if name == "by" && value == "" {
			value = login()
		}
		// A switch that is off is left out, since a server of an earlier release may not know it.
		if value != "" && (value != "false" || flag.Value.Type() != "bool") {
			members[name] = value
		}
	}
	return members
}

func (c *adminClient) newRequest(method, path string, members map[string]any) (*http.Request, error) {
	var body []byte
	u := c.server.JoinPath(path)
	if method != http.MethodGet && method != http.MethodDelete {
		body, _ = json.Marshal(members) // they hold only text and numbers
	} else {
		query := url.Values{}
		for name, value := range members {
			query.Set(name, fmt.Sprint(value))
		}
		u.RawQuery = query.Encode()
	}
	r, err := http.NewRequestWithContext(c.Context(), method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	return r, nil
}

// call sends the fields, and decodes the answer, if it has content.
func (c *adminClient) call(method, path string, answer any) error {
	return c.send(method, path, c.members(), answer)
}

// send is call with other members than the fields.
func (c *adminClient) send(method, path string, members map[string]any, answer any) error {
	r, err := c.newRequest(method, path, members)
	if err != nil {
		return err
	}
	client := http.Client{
		Timeout: adminTimeout,
		// It uses no proxy, which would see the token.
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: c.tls},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(r)
	if err != nil {
		return unanswered(r, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAdminAnswer))
	if err != nil {
		return unanswered(r, err)
	}
	var problem struct{ Code, Detail string }
	switch status := response.StatusCode; {
	case status == http.StatusBadRequest && bytes.HasPrefix(body, []byte("Client sent an HTTP request to an HTTPS")):
		return blame(c.Flags(), "admin", fmt.Errorf("%s has TLS; give https://%[1]s, or --admin-ca", r.URL.Host))
	case response.Header.Get(admin.VersionHeader) == "":
		// Something else listens there, so the body means nothing.
	case status == http.StatusNoContent, status == http.StatusOK && json.Unmarshal(body, answer) == nil:
		return nil
	case status == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("the server at %s wants its token; set --token or WEIR_TOKEN", r.URL.Host)
	case status == http.StatusUnauthorized:
		return blame(c.Flags(), "token", fmt.Errorf("the server at %s has another token", r.URL.Host))
	case json.Unmarshal(body, &problem) == nil && problem.Detail != "":
		if problem.Detail == admin.UnknownPath {
			return fmt.Errorf("the server at %s does not have this call; it may be of an earlier release", r.URL.Host)
		}
		if problem.Code == enforce.UnknownSubject {
			problem.Detail += " If the subject is right as it is, add --force."
		}
		if problem.Code == "unknown_tenant" {
			problem.Detail += ` See "weir tenants list", or add it with "weir tenants set".`
		}
		return errors.New(printable(problem.Detail))
	}
	return blame(c.Flags(), "admin", fmt.Errorf("%s answered with status %d, and not as Weir's admin API; "+
		"give the address that weir serve has as --admin", r.URL.Host, response.StatusCode))
}

func unanswered(r *http.Request, err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return fmt.Errorf("nothing answers at %s (%w); start weir serve, or give its admin address with --admin",
			r.URL.Host, network.Err)
	}
	if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (%w); use a name that its certificate has, and give its authority "+
			"with --admin-ca", r.URL.Host, err)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Errorf("%s refused the connection (%w); if it wants a client certificate, "+
			"give --admin-cert and --admin-key", r.URL.Host, alert.Err)
	}
	if r.Method == http.MethodGet {
		return fmt.Errorf("no answer came from %s: %w", r.URL.Host, err)
	}
	return fmt.Errorf("no answer came from %s, so the change may or may not have been made: %w", r.URL.Host, err)
}
