#!/usr/bin/env bash
# Installs the named programs where they are missing. With no names, installs what the tests need.
set -euo pipefail

test_programs=(redis-server)
lint_version=2.12.2

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH
exec >&2 # standard output belongs to the caller, such as the table of make bench

have() { command -v "$1" >/dev/null; }

with_apt() {
	have apt-get || return
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
	if ((EUID != 0)); then
		sudo -n true 2>/dev/null || return
		apt=(sudo -n "${apt[@]}")
	fi
	"${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "$1"
}

with_brew() { have brew && brew install "${1%-server}"; }

with_conda() {
	have micromamba || return
	micromamba create -q -y -p "$tools/envs/$1" --override-channels -c conda-forge "$1${2:+=$2}" &&
		mkdir -p "$tools/bin" && ln -sf "../envs/$1/bin/$1" "$tools/bin/$1"
}

# The linter's findings change with its version, so only the pinned one will do.
# A stamp records it, because conda-forge's build does not know its own version.
install_linter() {
	local stamp=$tools/golangci-lint-$lint_version
	[[ -e $stamp && -x $tools/bin/golangci-lint ]] && return
	echo "Installing golangci-lint $lint_version into .tools"
	rm -f "$tools/bin/golangci-lint" "$tools"/golangci-lint-*
	with_conda golangci-lint "$lint_version" ||
		GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
	touch "$stamp"
}

install_program() {
	have "$1" && return
	echo "Installing $1"
	with_apt "$1" || with_brew "$1" || with_conda "$1" && return
	local line="micromamba install -c conda-forge $1"
	have apt-get && line="sudo apt-get install $1"
	[[ $OSTYPE == darwin* ]] && line="brew install ${1%-server}"
	echo "$1 is missing and could not be installed from here. Run: $line"
	return 1
}

(($#)) || set -- "${test_programs[@]}"
for program; do
	case $program in
	golangci-lint) install_linter ;;
	*) install_program "$program" ;;
	esac
done
