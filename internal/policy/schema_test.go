package policy

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

const schemaPath = "../../policy.schema.json"

// definitions has the parser's keys, under the name of their definition in the schema.
var definitions = map[string][]string{
	"": policyKeys.names(), "identify": identifyKeys.names(), "source": sourceKeys.names(),
	"api_key": apiKeyKeys.names(), "jwt": jwtKeys.names(), "lookup": lookupKeys.names(), "plan": planKeys.names(),
	"route": routeKeys.names(), "route_response": routeResponseKeys.names(), "limit": limitKeys.names(),
	"tier": tierKeys.names(), "cost": costKeys.names(), "response": responseKeys.names(),
	"endpoints": endpointKeys.names(), "capacity": capacityKeys.names(), "fleet": fleetKeys.names(),
	"priority": priorityKeys.names(), "graphql": graphQLKeys.names(), "next": nextKeys.names(), "step": stepKeys.names(),
	"overrides": overridesKeys.names(), "changes": changesKeys.names(), "contract_terms": contractTermsKeys.names(),
	"webhook": webhookKeys.names(),
	"secret":  secretKeys.names(), "lint": lintKeys.names(), "waiver": waiverKeys.names(), "boost": boostKeys.names(),
	"example": exampleKeys.names(), "example_step": exampleStepKeys.names(),
	"limit_response": wordingKeys.names(),
	"threshold":      thresholdKeys.names(), "prices": pricesKeys.names(), "model_price": TokenKinds,
}

func compile(t *testing.T, definition string) *jsonschema.Schema {
	t.Helper()
	location := schemaPath
	if definition != "" {
		location += "#/$defs/" + definition
	}
	schema, err := jsonschema.NewCompiler().Compile(location)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestSchemaHasTheParsersKeys(t *testing.T) {
	for definition, names := range definitions {
		schema := compile(t, definition)
		same(t, slices.Sorted(maps.Keys(schema.Properties)), slices.Sorted(slices.Values(names)))
		if schema.AdditionalProperties != false {
			t.Errorf("%q takes unknown keys", definition)
		}
		for name, key := range schema.Properties {
			if key.Description == "" && (key.Ref == nil || key.Ref.Description == "") {
				t.Errorf("%s of %q has no description", name, definition)
			}
		}
	}
	data, err := os.ReadFile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	if count := bytes.Count(data, []byte(`"properties":`)); count != len(definitions) {
		t.Errorf("the schema has %d mappings, and the parser %d", count, len(definitions))
	}
}

func TestSchemaHasTheParsersChoices(t *testing.T) {
	for location, want := range map[string][]string{
		"on_store_failure":                  failureModes.names(),
		"event":                             EventTypes,
		"on_failure":                        identityFailureModes.names(),
		"limit/properties/algorithm":        algorithms.names(),
		"limit/properties/mode":             modes.names(),
		"response/properties/reset":         resets.names(),
		"jwt/properties/algorithms/anyOf/0": jwtAlgorithms,
		"attribute/anyOf/0":                 attrKinds[:AttrCustom],
	} {
		var got []string
		schema := compile(t, location)
		if schema.Enum == nil { // it may also be a variable
			schema = schema.AnyOf[0]
		}
		for _, value := range schema.Enum.Values {
			got = append(got, value.(string))
		}
		same(t, got, want)
	}
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var loaded any
	if err := yaml.Unmarshal([]byte(text), &loaded); err != nil {
		t.Fatal(err)
	}
	asJSON, err := json.Marshal(loaded) // which turns a date back into text
	if err != nil {
		t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

func TestSchemaAcceptsEveryExample(t *testing.T) {
	schema := compile(t, "")
	for _, text := range validExamples(t) {
		mustParse(t, text)
		if err := validate(t, schema, text); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}

func TestSchemaRefusesWrongShapes(t *testing.T) {
	schema := compile(t, "")
	for _, text := range []string{
		"name: a", "limits: {}", "limits: {preflight: {rate: 1/s}}", api("burst: 2"), api("rate: 1/s, brust: 2"),
		api("rate: 1/s, quota: 1/day"), api("rate: 1/s, per: usr"), api("rate: 1/s, count_status: 600"),
		linked("rate: 1/s, plans: {pro: 5/s}"), linked("rate: 1/s, cost: {route: {}}"), beside("routes: {a: {}}"),
		beside("plans: {a: {x: 1}}"), identify("jwt: {jwks: j}"), identify("{}"), respond("reset: relative"),
	} {
		if _, err := Parse("p.yaml", []byte(text)); err == nil || validate(t, schema, text) == nil {
			t.Errorf("the parser or the schema accepts\n%s", text)
		}
	}
}
