package route

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// A respelling turns another router's way to write a parameter into ours.
type respelling struct {
	theirs   *regexp.Regexp
	ours     string
	optional bool // they match a path without the parameter too
}

func respell(theirs, ours string) respelling {
	expand := strings.NewReplacer(
		"NAME", `([\pL_][\pL\p{Nd}_]*)`,
		"GROUP", `(?:[^()]|\([^()]*\))*`, // what parentheses hold
		"RULE", `(?:[^{}]|\{[^{}]*\}|\{\{[^{}]*\}\})*`, // what braces hold
	)
	return respelling{theirs: regexp.MustCompile(expand.Replace(theirs)), ours: ours}
}

func respellOptional(theirs string) respelling {
	r := respell(theirs, "/{$1}")
	r.optional = true
	return r
}

// respellings apply in order. None may touch what real paths have, such as /things:batch, /$metadata or /Items(1).
// They are slow to compile, and most commands read no route.
var respellings = sync.OnceValue(func() []respelling {
	return []respelling{
		// A format's suffix in Rails, Express and ASP.NET.
		respell(`\(\.:NAME\)`, "{.$1}"),
		respell(`\{\.:NAME\}`, "{.$1}"),
		respell(`\.:NAME\?$`, "{.$1}"),
		respell(`\.\{NAME\?\}`, "{.$1}"),
		// Named groups, as in Django's re_path, and Play's $id<...>.
		respell(`\(\?P?<NAME>\.[*+]\)\$?$`, "{$1...}"),
		respell(`\(\?P?<NAME>GROUP\)`, "{$1}"),
		respell(`\$NAME<[^<>]*>`, "{$1}"),
		// Flask, Django, Sanic and Rocket.
		respell(`<path:NAME>$`, "{$1...}"),
		respell(`<NAME(?::path|\.\.)>$`, "{$1...}"),
		respell(`<NAME:(?:int|str|float|uuid)>`, "{$1}"),
		respell(`<(?:[^<>]*:)?NAME>`, "{$1}"),
		respell(`<NAME[:-][^<>]*>`, "{$1}"),
		// ASP.NET, Spring, FastAPI, Laravel, chi and Express 5, and variables in text.
		respell(`\{(?:\*\*?|\.\.\.|\+)NAME(?::RULE)?\}`, "{$1...}"),
		respell(`\{NAME(?::path|:\.[*+]|=\*\*|\*)\}$`, "{$1...}"),
		respell(`\{/\*NAME\}`, "/{$1...}"),
		respellOptional(`/\{NAME(?::RULE)?(?:\?|=\w+)\}`),
		respellOptional(`\{/:NAME\}`),
		respell(`\{NAME:RULE\}`, "{$1}"),
		respell(`\{\{NAME\}\}`, "{$1}"),
		respell(`[$#]\{NAME\}`, "{$1}"),
		// Next.js, SvelteKit and Remix. Other words after a dollar sign are OData's and FHIR's.
		respell(`/\[\[?\.\.\.NAME\]\]?`, "/{$1...}"),
		respellOptional(`/\[\[NAME\]\]`),
		respell(`([/.@-])\[NAME(?:=\w+)?\]`, "$1{$2}"),
		respell(`/\$(id|slug|\w+(?:Id|_id))\b`, "/{$1}"),
		// Rails, Express and Gin.
		respellOptional(`\(/:NAME\)`),
		respellOptional(`/:NAME(?:\(GROUP\))?\?`),
		respell(`/:NAME(?:[*+]|\(\.[*+]\))$`, "/{$1...}"),
		respell(`(/|/@|\.):NAME(?:\(GROUP\))?`, "$1{$2}"),
		respell(`([\w}]-):NAME`, "$1{$2}"),
		respell(`/\*\*?NAME(?:\{\.\w+\})?$`, "/{$1...}"),
		// What is left of a regular expression.
		respell(`\\\.`, "."),
		respell(`(?:/\??)?\$$`, ""),
	}
})

// regexpSyntax finds a class, a repeat or a choice.
var regexpSyntax = regexp.MustCompile(
	`\\[dwS]|\[[^\]]+\][+*{]|\[[^\]]*(?:0-9|a-z)[^\]]*\]|[/(]\.[+*]|\([^()]*\|[^()]*\)`)

// firstWord is how a path starts in the routers that leave out the first slash.
var firstWord = regexp.MustCompile(`^(?:\^.*|[\w-]+)$`)

// checkForeign refuses a pattern that is written for another router, since it would quietly match nothing.
func checkForeign(pattern string) error {
	method := ""
	if i := strings.IndexAny(pattern, " \t/"); i >= 0 && pattern[i] != '/' {
		method = pattern[:i] + " "
		pattern = strings.TrimSpace(pattern[i:])
	}
	host, path, hasSlash := strings.Cut(pattern, "/")
	path = "/" + path
	switch {
	case firstWord.MatchString(host) && host != "localhost":
		path = "/" + strings.Trim(pattern, "^/")
		host = ""
	case !hasSlash || host != "" && !hostSyntax.MatchString(host):
		return nil // parse has a better message
	case strings.Contains(path, "/_next/static/"):
		return nil // Next.js serves files whose names have [id] in them
	}
	ours := path
	optional := false
	for _, r := range respellings() {
		optional = optional || r.optional && r.theirs.MatchString(ours)
		ours = r.theirs.ReplaceAllString(ours, r.ours)
	}
	isRegexp := regexpSyntax.MatchString(ours)
	if ours == path && !isRegexp && !strings.HasPrefix(pattern, "^") {
		return nil
	}
	if ours == "" {
		ours = "/{$}"
	}
	ours = method + host + ours
	if _, err := parse(ours); err != nil || isRegexp {
		return fmt.Errorf("%s; write {name} for a segment or a part of one, and {name...} for all that follows", foreign)
	}
	if optional {
		return fmt.Errorf("%s; write %s, and list the path without the optional part as well", foreign, ours)
	}
	return fmt.Errorf("%s; write %s", foreign, ours)
}

const foreign = "this is another router's spelling"
