#!/usr/bin/env bash
# Writes the generated files of a release into a directory: the completion scripts, and the licences of linked code.
set -euo pipefail
shopt -s nullglob nocaseglob
out=${1:?usage: scripts/release-files.sh DIR}
export CGO_ENABLED=0

mkdir -p "$out/completions"
go build -trimpath -o "$out/weir" ./cmd/weir
for shell in bash zsh fish powershell; do
	"$out/weir" completion $shell >"$out/completions/weir.${shell/powershell/ps1}"
done
rm "$out/weir"

for os in linux darwin windows; do
	GOOS=$os go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/weir
done | sort -u | while read -r module dir; do
	for file in "$dir"/{licen[cs]e,copying,notice}*; do
		[[ -f $file ]] || continue
		printf '==== %s: %s\n\n%s\n\n' "$module" "${file##*/}" "$(<"$file")"
	done
done >"$out/THIRD-PARTY-LICENCES"
