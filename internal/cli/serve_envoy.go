package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/memory"
	"github.com/weir/weir/internal/front/envoyfiles"
)

var envoyOptionNames = []string{
	"count-refused", "fail-calls", "headers", "merge-domains", "metadata", "quota", "shadow",
}

// envoyOptions is a flag that holds some of envoyOptionNames.
type envoyOptions []string

func (o *envoyOptions) String() string { return strings.Join(*o, ",") }
func (o *envoyOptions) Type() string   { return "LIST" }

func (o *envoyOptions) Set(text string) error {
	for name := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(text, ",", " "))) {
		if !slices.Contains(envoyOptionNames, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(envoyOptionNames, ", "))
		}
		*o = append(*o, name)
	}
	return nil
}

func (c *serveCommand) openEnvoyFolder() (*envoyfiles.Folder, error) {
	return envoyfiles.Open(c.envoyConfig, slices.Contains(c.envoyOptions, "merge-domains"), c.server.Log)
}

func (c *serveCommand) openEnvoyFiles() (*envoyfiles.Service, error) {
	s := &c.server
	has := func(name string) bool { return slices.Contains(c.envoyOptions, name) }
	folder, err := c.openEnvoyFolder()
	if err != nil {
		return nil, blame(c.flags, "envoy-config", cannotUse(c.envoyConfig, err))
	}
	if c.grpc == "" {
		s.Log.Warn("only /json is served; Envoy's filter needs --grpc")
	}
	counts := &count.Engine{Store: s.Store}
	if s.Store == nil {
		counts.Store = memory.New(memory.DefaultMaxKeys)
	}
	return &envoyfiles.Service{Folder: folder, Engine: counts, Options: envoyfiles.Options{
		CountRefused: has("count-refused"), FailCalls: has("fail-calls"), Headers: has("headers"),
		Metadata: has("metadata"), Quota: has("quota"), Shadow: has("shadow"),
	}}, nil
}
