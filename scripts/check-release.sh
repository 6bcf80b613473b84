#!/usr/bin/env bash
# Uses the last commit as users will, outside the checkout: as a library and with go install, both from a git URL; from
# a clone; from what Docker is given; from the archive; and from the .deb. It needs Linux.
# TARGETS adds platforms to build, as in TARGETS=darwin_arm64,windows_amd64.
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
module=$(go -C "$repository" list -m)
platform=linux_$(go env GOARCH)
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
cd "$work"
unset "${!WEIR_@}"

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

# start runs a server in the background, and sets pid, and url from the listen= in its log.
start() {
	local log
	log=$(mktemp -p "$work")
	"$@" >"$log" 2>&1 &
	pid=$!
	for _ in {1..300}; do
		url=$(sed -n 's|.* listen=\([0-9.:]*\).*|http://\1|p' "$log")
		[[ $url ]] && return
		[[ -d /proc/$pid ]] || break
		sleep 0.1
	done
	fail "$1 did not start: $(<"$log")"
}

# expect_limit checks that so many requests pass, and that the next is refused and told when to retry.
expect_limit() {
	local allowed=$1 target=$2 answers
	answers=$(curl -sS --noproxy '*' -m 20 -w '\n%{http_code} %header{retry-after}\n' "$target?[0-$allowed]")
	[[ $(grep -c '^hello$' <<<"$answers") == "$allowed" && $answers =~ 429\ [0-9]+$ ]] ||
		fail "want $allowed answers and then a 429, got: $answers"
}

# main_job runs a command that serves with a limit of so many, and stops it.
main_job() {
	local name=$1 allowed=$2
	shift 2
	start "$@" --upstream "$api" --listen 127.0.0.1:0 --admin 127.0.0.1:0
	expect_limit "$allowed" "$url/"
	kill "$pid"
	wait "$pid" || fail "$name: exit code $? on SIGTERM"
	echo "ok: $name"
}

git clone -q "file://$repository" clone
commit=$(git -C clone rev-parse HEAD)

# go_from_git is go, for which the module's URL leads to the clone, and git can reach nothing else.
# It has a module cache of its own, filled from the usual one, so that no unpublished version is left there.
go_from_git() {
	GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
		GIT_CONFIG_KEY_0="url.file://$work/clone.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
		GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)" \
		GOFLAGS="$(go env GOFLAGS) -modcacherw" GOMODCACHE=$work/modules go "$@"
}

# This program is also the API that the binaries stand before.
mkdir program
cat >program/main.go <<GO
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"$module"
	"$module/httplimit"
)

func main() {
	limiter, err := weir.New(weir.TokenBucket(weir.Per(1, time.Hour), 3))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	http.Handle("/", hello)
	http.Handle("/limited", httplimit.ByIP(limiter)(hello))
	log.Printf("listen=%s", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
GO
go -C program mod init example.com/program 2>/dev/null
go_from_git -C program get "$module@$commit"
go_from_git -C program build -mod=mod
if go version -m program/program | grep -Ei '^\s+dep\s.*(redis|rueidis|grpc|yaml|prometheus)'; then
	fail "the root package and httplimit link the modules above"
fi
start program/program
api=$url
expect_limit 3 "$api/limited"
echo "ok: a separate module, with go get from a git URL"

GOBIN=$work/from-git go_from_git install "$module/cmd/weir@$commit"
main_job "go install from a git URL, $(from-git/weir version)" 3 from-git/weir serve --limit 3/day

GOBIN=$work/bin go -C clone install ./cmd/weir
main_job "go install from a clone" 3 bin/weir serve --limit 3/day

# With no Docker engine: the Dockerfile's build, on the files that .dockerignore leaves.
mkdir context
mapfile -t ignored < <(sed 's|.*|:(exclude,glob)&\n:(exclude,glob)&/**|' clone/.dockerignore)
git -C clone archive HEAD -- . "${ignored[@]}" | tar -x -C context
CGO_ENABLED=0 go -C context build -trimpath -o ../image/weir ./cmd/weir
main_job "the Docker context" 3 image/weir serve --limit 3/day

sed "s/^\( *targets:\).*/\1 [$platform${TARGETS:+,$TARGETS}]/" clone/.goreleaser.yaml >goreleaser.yaml
(cd clone && goreleaser release --snapshot --config ../goreleaser.yaml) >goreleaser.log 2>&1 ||
	fail "goreleaser: $(<goreleaser.log)"
mv clone/dist dist
rm -rf clone # nothing below may lean on the source
(cd dist && sha256sum -c checksums.txt)

mkdir archive
tar -xzf dist/weir_*_"$platform".tar.gz -C archive --strip-components 1
version=$(archive/weir version)
[[ $version =~ ^weir\ v([^ ]+) && -f dist/weir_${BASH_REMATCH[1]}_$platform.tar.gz ]] ||
	fail "\"$version\" is not the archive's version"
if ldd archive/weir 2>/dev/null; then
	fail "the binary is not static"
fi
archive/weir explain --policy archive/examples/weir.yaml /search >/dev/null
main_job "the archive, $version" 3 archive/weir serve --limit 3/day

# The unit's own command, settings and policy, with their paths moved to where the package is unpacked.
dpkg-deb -x dist/weir_*_"${platform#linux_}".deb deb
read -ra command < <(sed -n "s|^ExecStart=|$work/deb|p" deb/usr/lib/systemd/system/weir.service)
settings=$(sed -n 's|^EnvironmentFile=|deb|p' deb/usr/lib/systemd/system/weir.service)
mapfile -t variables < <(grep '^WEIR_' "$settings" | sed "s|=/|=$work/deb/|")
sed -i 's|100/min|3/day|' deb/etc/weir/weir.yaml
main_job "the .deb" 3 env "${variables[@]}" "${command[@]}"
[[ -s deb/var/lib/weir/weir.sqlite ]] || fail "the service kept nothing in /var/lib/weir"
