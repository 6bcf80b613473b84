// Package identity finds out who a request's caller is, from the sources that a policy lists.
package identity

// Identity is a verified caller. It is shared between requests, and must not be changed.
type Identity struct {
	Key    string // an id, never the credential
	User   string
	Tenant string
	Plan   string // lower case
	Attrs  []Attr
	Source string // what verified the caller, such as "api_key keys.csv:12" or "jwt"
}

// Attr is a custom attribute. Name is lower case, without "attr.".
type Attr struct{ Name, Value string }

// Attr returns the value of a custom attribute, or "". A nil Identity has none.
func (i *Identity) Attr(name string) string {
	if i != nil {
		for _, attr := range i.Attrs {
			if attr.Name == name {
				return attr.Value
			}
		}
	}
	return ""
}
