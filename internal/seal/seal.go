// Package seal lets a public type carry a value that Weir's other packages can
// reach and its users cannot, so that the value never becomes public API.
package seal

// Box holds the value. Embed it under an unexported alias.
type Box[T any] struct{ value T }

// Sealed is any type that embeds a Box.
type Sealed[T any] interface{ open() T }

// Wrap puts value in a Box.
func Wrap[T any](value T) Box[T] { return Box[T]{value} }

// Open returns the value that s carries.
func Open[T any](s Sealed[T]) T { return s.open() }

func (b Box[T]) open() T { return b.value }
