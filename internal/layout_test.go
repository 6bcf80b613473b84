package internal_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/weir/weir"

// groups are the folders of internal. A package may import its own row and the rows below it.
var groups = [][]string{
	{"cli"},
	{"server", "tool"},
	{"front", "observe"},
	{"record"},
	{"enforce"},
	{"caller", "cost", "state", "account"},
	{"policy"},
	{"web"},
	{"count"},
	{"database", "textfile", "floodlog", "money", "xslices"},
}

// groupOf returns "" for a package outside internal.
func groupOf(pkg string) string {
	below, internal := strings.CutPrefix(pkg, "internal/")
	if !internal {
		return ""
	}
	group, _, _ := strings.Cut(below, "/")
	return group
}

func rowOf(pkg string) int {
	return slices.IndexFunc(groups, func(row []string) bool { return slices.Contains(row, groupOf(pkg)) })
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imports := range readImports(t) {
		group := groupOf(pkg)
		if group == "testkit" {
			continue
		}
		if group != "" && rowOf(pkg) < 0 {
			t.Errorf("%s is in none of the groups", pkg)
		}
		for _, imported := range imports {
			own, ok := inModule(imported)
			switch {
			case !ok:
			case groupOf(own) == "testkit":
				t.Errorf("%s imports %s, which is for tests", pkg, own)
			case group != "" && groupOf(own) == "":
				t.Errorf("%s imports the public package %s", pkg, own)
			case rowOf(own) < rowOf(pkg):
				t.Errorf("%s imports %s, which is above it", pkg, own)
			case groupOf(own) == "tool" && group != "tool" && group != "cli":
				t.Errorf("%s imports %s, which no server needs", pkg, own)
			}
		}
	}
}

// linked returns the packages that pkg compiles in, with the module's own and without the standard library's.
func linked(imports map[string][]string, pkg string) []string {
	reached := []string{pkg}
	for i := 0; i < len(reached); i++ {
		for _, imported := range imports[reached[i]] {
			if own, _ := inModule(imported); !isStandard(imported) && !slices.Contains(reached, own) {
				reached = append(reached, own)
			}
		}
	}
	return reached
}

func TestTheCoreSeesNoDriverAndNoFront(t *testing.T) {
	for _, pkg := range linked(readImports(t), "internal/enforce") {
		if regexp.MustCompile(`redis|rueidis|bolt|sqlite|pgx|grpc|prometheus`).MatchString(pkg) {
			t.Errorf("enforce compiles in %s", pkg)
		}
	}
}

// Naming what is allowed keeps a program from linking more, however it might come in.
func TestPublicPackagesLinkOnlyTheseModules(t *testing.T) {
	headers := []string{"github.com/dunglas/httpsfv"}
	redis := []string{"github.com/redis/rueidis"}
	gate := slices.Concat(headers, redis, []string{
		"github.com/MicahParks", "github.com/golang-jwt/jwt", "github.com/hashicorp/golang-lru", "github.com/gofrs/flock",
		"github.com/vektah/gqlparser", "github.com/tidwall/gjson", "github.com/agnivade/levenshtein",
		"github.com/dustin/go-humanize", "go.etcd.io/bbolt", "go.yaml.in/yaml", "golang.org/x/net", "golang.org/x/text",
		"github.com/jackc/pgx", "github.com/pressly/goose", "modernc.org/sqlite", "github.com/standard-webhooks",
	})
	allowed := map[string][]string{
		".":             nil,
		"httplimit":     headers,
		"weirclient":    headers,
		"redisstore":    redis,
		"gate":          gate,
		"gate/weirprom": append(slices.Clone(gate), "github.com/prometheus/client_golang"),
		"gate/weirotel": append(slices.Clone(gate), "go.opentelemetry.io/otel"),
		"grpclimit":     append(slices.Clone(gate), "google.golang.org"),
	}
	imports := readImports(t)
	for pkg := range imports {
		if groupOf(pkg) != "" || strings.HasPrefix(pkg, "cmd/") || strings.HasPrefix(pkg, "examples/") {
			continue
		}
		modules, listed := allowed[pkg]
		if !listed {
			t.Errorf("%s is public, and has no list of modules", pkg)
		}
		for _, reached := range linked(imports, pkg) {
			isIn := func(module string) bool { return strings.HasPrefix(reached+"/", module+"/") }
			if _, own := imports[reached]; !own && !slices.ContainsFunc(modules, isIn) {
				t.Errorf("%s compiles in %s", path.Join(module, pkg), reached)
			}
		}
	}
}

func TestWeirotelLinksTheAPIAlone(t *testing.T) {
	for _, pkg := range linked(readImports(t), "gate/weirotel") {
		if regexp.MustCompile(`otel/(sdk|exporters)`).MatchString(pkg) {
			t.Errorf("weirotel compiles in %s", pkg)
		}
	}
}

func TestModuleHasNoReplace(t *testing.T) {
	goMod, err := os.ReadFile("../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if regexp.MustCompile(`(?m)^\s*replace\b`).Match(goMod) {
		t.Error("go.mod has a replace, which breaks go install")
	}
}

func inModule(importPath string) (pkg string, ok bool) {
	if importPath == module {
		return ".", true
	}
	return strings.CutPrefix(importPath, module+"/")
}

func isStandard(importPath string) bool {
	host, _, _ := strings.Cut(importPath, "/")
	return !strings.Contains(host, ".") && importPath != "C"
}

// readImports returns what each package of the main module imports on any platform, tests aside.
func readImports(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	root := os.DirFS("..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		outside := []string{"bench", "e2e", "node_modules", "testdata"}
		if entry.IsDir() && (slices.Contains(outside, entry.Name()) || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join("..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		found := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
		imports[path.Dir(name)] = found
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}
