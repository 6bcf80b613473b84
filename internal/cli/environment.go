package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// sharesVariable reports whether a command other than serve reads the variable of a flag.
// A new command that has --admin, --token or --policy does, without being listed.
func sharesVariable(command, flag string) bool {
	switch flag {
	case "admin", "admin-ca", "admin-cert", "admin-key", "token":
		return true
	case "policy":
		return command != "init" // which writes that file
	case "limit":
		return command == "replay" // elsewhere it is a limit's name
	case "listen":
		return command == "demo"
	}
	return false
}

// alternatives are the flags that exclude each other. One that is on the command line overrules the other's variable.
var alternatives = []struct {
	flag   string
	others []string
	clash  string
}{
	{"limit", []string{"policy"}, "%s and %s both set the limits"},
	{
		"envoy-config",
		[]string{"limit", "policy", "upstream", "data", "database", "access-log"},
		"%s stands in for envoyproxy/ratelimit, and does not go with %s",
	},
	{"upstream-key", []string{"upstream-key-file"}, "%s and %s both give the upstream's key"},
	{"envoy-options", []string{"limit", "policy"}, "%s needs --envoy-config, and does not go with %s"},
}

// originNote is the annotation in which a flag keeps the name of the variable that set it.
const originNote = "origin"

// variableOf returns the name of the variable that stands in for a flag of cmd, or "" if none does.
func variableOf(cmd *cobra.Command, flag string) string {
	command, _, _ := strings.Cut(nameOf(cmd), " ")
	if !isServeFlag(cmd.Flags().Lookup(flag)) && !sharesVariable(command, flag) {
		return ""
	}
	return "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment gives each flag that the command line left out the value of its variable, unless that is empty.
func readEnvironment(cmd *cobra.Command) error {
	flags := cmd.Flags()
	overruled := map[string]bool{}
	for _, a := range alternatives {
		for _, other := range a.others {
			overruled[other] = overruled[other] || hasValue(flags, a.flag)
			overruled[a.flag] = overruled[a.flag] || hasValue(flags, other)
		}
	}
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(cmd, flag.Name)
		value := os.Getenv(variable)
		if value == "" || flag.Changed || overruled[flag.Name] {
			return
		}
		_ = flags.SetAnnotation(flag.Name, originNote, []string{variable}) // fails only for a flag that is not there
		errs = append(errs, blame(flags, flag.Name, flag.Value.Set(trimVariable(flag.Name, value))))
	})
	return errors.Join(errs...)
}

// endsInPassword matches a URL whose last parameter is a password, of which a final space is a part.
var endsInPassword = regexp.MustCompile(`[?&]\w*password=[^&]*$`)

// trimVariable drops the white space around a value, such as the newline of a Secret that was made with echo.
func trimVariable(flag, value string) string {
	switch {
	case flag == "store-prefix": // any text is a prefix, and another would lose the counts
		return value
	case endsInPassword.MatchString(value):
		return strings.TrimRight(strings.TrimLeft(value, " \t\r\n"), "\t\r\n")
	}
	return cmp.Or(strings.TrimSpace(value), value) // a blank token must be refused, and not pass for none
}

// checkAlternatives refuses two flags, or two variables, that exclude each other.
func checkAlternatives(flags *pflag.FlagSet) error {
	for _, a := range alternatives {
		for _, other := range a.others {
			if hasValue(flags, a.flag) && hasValue(flags, other) {
				return fmt.Errorf(a.clash+"; give one", origin(flags, a.flag), origin(flags, other))
			}
		}
	}
	return nil
}

func hasValue(flags *pflag.FlagSet, name string) bool {
	flag := flags.Lookup(name)
	return flag != nil && strings.TrimSpace(flag.Value.String()) != ""
}

// isGiven reports whether a flag was set, on the command line or by its variable, even if to its default.
func isGiven(flags *pflag.FlagSet, name string) bool {
	flag := flags.Lookup(name)
	return flag.Changed || flag.Annotations[originNote] != nil
}

// origin names the place that a flag's value came from: the flag or its variable.
func origin(flags *pflag.FlagSet, name string) string {
	if variable := flags.Lookup(name).Annotations[originNote]; variable != nil {
		return variable[0]
	}
	return "--" + name
}

// blame puts the origin of a flag's value before what is wrong with it. It returns nil if nothing is.
func blame(flags *pflag.FlagSet, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", origin(flags, name), err)
}
