package lint

// unexpandedVariable finds what can switch a limit off unnoticed, as when: {host: "${HOST}"} does.
func (c *linter) unexpandedVariable() {
	for _, at := range c.Variables.Unexpanded {
		c.report(at, nil, "${...} is read as text here, and not as a variable",
			"add version: 2 at the top, and for the characters themselves write $${")
	}
}
