package openapi_test

import (
	"slices"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/weir/weir/internal/testkit/apitest"
)

func TestDocumentIsValid(t *testing.T) {
	if err := apitest.Document().Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestEachOperationHasItsListener(t *testing.T) {
	for path, item := range apitest.Document().Paths.Map() {
		for method, operation := range item.Operations() {
			want := "admin" // the document's own server
			if len(item.Servers) > 0 {
				want = "decisions"
			}
			if path != "/v1/openapi.yaml" && !slices.Equal(operation.Tags, []string{want}) {
				t.Errorf("%s %s has the tags %v, and the server of %s", method, path, operation.Tags, want)
			}
		}
	}
}

// An object that allowed other fields would let an answer gain one that nobody described.
func TestAnswersAllowNoUnknownField(t *testing.T) {
	seen := map[*openapi3.Schema]bool{}
	var visit func(place string, ref *openapi3.SchemaRef)
	visit = func(place string, ref *openapi3.SchemaRef) {
		if ref == nil || seen[ref.Value] {
			return
		}
		schema := ref.Value
		seen[schema] = true
		if others := schema.AdditionalProperties.Has; len(schema.Properties) > 0 && (others == nil || *others) {
			t.Errorf("%s needs additionalProperties: false", place)
		}
		for name, property := range schema.Properties {
			visit(place+"."+name, property)
		}
		inner := []*openapi3.SchemaRef{schema.Items, schema.AdditionalProperties.Schema}
		for _, part := range slices.Concat(inner, schema.OneOf, schema.AnyOf, schema.AllOf) {
			visit(place, part)
		}
	}
	for _, item := range apitest.Document().Paths.Map() {
		for _, operation := range item.Operations() {
			for status, response := range operation.Responses.Map() {
				for _, content := range response.Value.Content {
					visit(operation.OperationID+" "+status, content.Schema)
				}
			}
		}
	}
}
