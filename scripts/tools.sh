#!/usr/bin/env bash
# Installs the named programs where they are missing. With no names, installs what the tests need, and outside CI
# only reports those that cannot be had, because their tests skip.
set -euo pipefail

test_programs=(
	redis-server valkey-server nutcracker postgres nginx caddy traefik node curl promtool chromium
	node-packages weir-python
)
[[ $OSTYPE != linux* ]] || test_programs+=(helm etcd kube-apiserver gateway-crds) # the chart's tests run only there
lint_version=2.12.2

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH
exec >&2 # standard output belongs to the caller, such as the table of make bench

have() { command -v "$1" >/dev/null; }

link() { mkdir -p "$tools/bin" && ln -sf "$1" "$tools/bin/"; }

# package prints the name under which a package manager knows a program.
package() {
	case $1:$2 in
	apt:node | conda:node | conda:npm) echo nodejs ;;
	brew:npm) echo node ;;
	brew:python3 | conda:python3) echo python ;;
	brew:redis-server) echo redis ;;
	brew:valkey-server) echo valkey ;;
	*:promtool) echo prometheus ;;
	*:postgres) echo postgresql ;;
	conda:helm) echo kubernetes-helm ;;
	conda:kube-apiserver) echo kubernetes-server ;;
	*) echo "$2" ;;
	esac
}

apt_as_root() {
	have apt-get || return
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
	if ((EUID != 0)); then
		sudo -n true 2>/dev/null || return
		apt=(sudo -n "${apt[@]}")
	fi
	"${apt[@]}" "$@"
}

# Fetches the lists of packages, unless that was done in the last ten minutes.
apt_update() {
	[[ $(find "$tools/apt-updated" -mmin -10 2>/dev/null) ]] && return
	apt_as_root update && mkdir -p "$tools" && touch "$tools/apt-updated"
}

with_apt() { apt_update && apt_as_root install -y --no-install-recommends "$(package apt "$1")"; }

# unpack puts Debian's packages into .tools/envs/NAME, where NAME is the first of them.
# Installing a server's package would start it as a service.
unpack() (
	have apt-get && mkdir -p "$tools/envs/$1" && cd "$tools/envs/$1" || return
	apt-get -qq download "$@" || { apt_update && apt-get -qq download "$@"; } || return
	for deb in *.deb; do
		dpkg-deb -x "$deb" . && rm "$deb" || return
	done
)

unpack_nginx() { unpack nginx && "$tools/envs/nginx/usr/sbin/nginx" -v && link ../envs/nginx/usr/sbin/nginx; }

unpack_nutcracker() {
	local program=envs/nutcracker/usr/sbin/nutcracker
	unpack nutcracker || return
	"$tools/$program" -V 2>/dev/null || { with_apt libyaml-0-2 && "$tools/$program" -V; } || return
	link "../$program"
}

# Debian 13 has promtool in a package of its own, and Debian 12 in the server's.
unpack_promtool() {
	local from=prometheus
	apt-cache show promtool 2>/dev/null | grep -q '^Package:' && from=promtool
	unpack $from && "$tools/envs/$from/usr/bin/promtool" --version && link "../envs/$from/usr/bin/promtool"
}

# The program is in redis-tools, which has no service. Installing that brings any library that is missing.
unpack_redis() {
	local program=envs/redis-server/usr/bin/redis-server
	unpack redis-server redis-tools || return
	"$tools/$program" --version 2>/dev/null || { with_apt redis-tools && "$tools/$program" --version; } || return
	link "../$program"
}

# Debian keeps the server off PATH.
find_postgres() {
	local found=(/usr/lib/postgresql/*/bin/postgres)
	[[ -x ${found[0]} ]] && link "${found[0]}"
}

with_brew() { have brew && brew install "$(package brew "$1")"; }

with_conda() {
	have micromamba || return
	micromamba create -q -y -p "$tools/envs/$1" --override-channels -c conda-forge "$(package conda "$1")${2:+=$2}" &&
		link "../envs/$1/bin/$1"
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

# Installs the npm packages of a folder. A copy of the lock file records what is installed.
install_node_packages() (
	cd "${tools%/.tools}/$1"
	cmp -s package-lock.json node_modules/.installed && return
	echo "Installing the packages of $1"
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	cp package-lock.json node_modules/.installed
)

# install_python makes the environment .tools/envs/NAME from a pinned list, and the program NAME, which is its Python.
# A copy of the list records what is installed.
install_python() {
	local name=$1 list=${tools%/.tools}/$2 env=$tools/envs/$1
	cmp -s "$list" "$env/.installed" && [[ -x $tools/bin/$name ]] && return
	echo "Installing the packages of $2"
	rm -rf "$env"
	if ! python_with_conda "$env" "$list" && ! python_with_pip "$env" "$list"; then
		echo "They could not be installed from here. Install micromamba, or Python 3.11 or later with its venv module"
		echo "(sudo apt-get install python3-venv, or brew install python), and run this again."
		return 1
	fi
	mkdir -p "$tools/bin"
	printf '#!/bin/sh\nexec "%s" "$@"\n' "$env/bin/python" >"$tools/bin/$name" # a link would not find a venv
	chmod +x "$tools/bin/$name"
	cp "$list" "$env/.installed"
}

# conda-forge has other names for three packages. Its fastapi would bring every extra.
python_with_conda() {
	have micromamba || return
	# shellcheck disable=SC2046 # each line is one package
	micromamba create -q -y -p "$1" --no-pyc --override-channels -c conda-forge python=3.11 \
		$(sed '/^#/d; s/^build=/python-&/; s/^fastapi=/fastapi-core=/; s/^redis=/redis-py=/' "$2")
}

python_with_pip() { python3 -m venv --clear "$1" && "$1/bin/python" -m pip install -q -r "$2"; }

# Copies the definitions of the kinds in examples/kubernetes out of their projects' Go modules. Nothing is compiled.
install_gateway_crds() (
	[[ -d $tools/gateway-crds ]] && return
	echo "Installing the definitions of Gateway API and Envoy Gateway"
	local api=sigs.k8s.io/gateway-api@v1.6.3 envoy=github.com/envoyproxy/gateway@v1.9.1
	cd / # outside the module, whose go.sum must not list them
	go mod download $api $envoy
	cd "$(go env GOMODCACHE)"
	install -D -m 644 -t "$tools/gateway-crds" $api/config/crd/standard/*_{gateways,httproutes}.yaml \
		$envoy/charts/gateway-helm/charts/crds/crds/generated/*_{envoypatchpolicies,envoyproxies}.yaml
)

install_program() {
	have "$1" && return
	echo "Installing $1"
	local line
	line="micromamba install -c conda-forge $(package conda "$1")"
	case $1 in
	caddy | goreleaser | traefik | valkey-server) with_conda "$1" || with_brew "$1" && return ;;
	etcd | helm | kube-apiserver) with_conda "$1" || with_brew "$1" && return ;;
	redis-server) unpack_redis || with_brew "$1" || with_conda "$1" && return ;;
	postgres) find_postgres || with_conda "$1" || with_brew "$1" || { with_apt "$1" && find_postgres; } && return ;;
	nginx) unpack_nginx || with_brew "$1" && return ;;
	nutcracker) unpack_nutcracker || with_brew "$1" && return ;;
	promtool) unpack_promtool || with_brew "$1" || with_conda "$1" && return ;;
	chromium) with_apt "$1" || with_brew "$1" && return ;;
	*) with_apt "$1" || with_brew "$1" || with_conda "$1" && return ;;
	esac
	[[ ! $1 =~ ^(caddy|etcd|goreleaser|helm|kube-apiserver|traefik|valkey-server)$ ]] && have apt-get &&
		line="sudo apt-get install $(package apt "$1")"
	[[ $OSTYPE == darwin* ]] && line="brew install $(package brew "$1")"
	echo "$1 is missing and could not be installed from here. Run: $line"
	return 1
}

if (($# == 0)) && [[ ${CI:-} != true ]]; then
	missing=
	for program in "${test_programs[@]}"; do
		"$0" "$program" || missing+=" $program"
	done
	[[ -z $missing ]] || echo "SKIPPING TESTS that need:$missing. The lines above say how to install them."
	exit 0
fi

(($#)) || set -- "${test_programs[@]}"
for program; do
	case $program in
	golangci-lint) install_linter ;;
	node-packages)
		install_program node
		install_program npm
		install_node_packages e2e/node &
		install_node_packages clients/node
		wait $!
		;;
	bench-node-packages)
		install_program node
		install_program npm
		install_node_packages clients/node
		install_node_packages bench/middleware
		;;
	weir-python) install_python weir-python clients/python/requirements-dev.txt ;;
	weir-bench-python) install_python weir-bench-python bench/middleware/requirements.txt ;;
	gateway-crds) install_gateway_crds ;;
	*) install_program "$program" ;;
	esac
done
