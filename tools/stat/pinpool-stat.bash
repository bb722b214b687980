# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Bash completion for pinpool-stat. The words come from the program itself.

_pinpool_stat() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split tool=$1 choices prefix='' word view=--pools

	_init_completion -s || return
	case $prev in
	-u | --user)
		mapfile -t COMPREPLY < <(compgen -u -- "$cur")
		return
		;;
	-P | --pool)
		# Any user can title a pool, so offer only titles that need no quoting.
		choices=$("$tool" -nro ID,TITLE 2>/dev/null | tr ' ' '\n' |
			grep -x '[[:alnum:]_./][[:alnum:]_./-]*')
		;;
	-p | --pid)
		choices=$("$tool" --members -nro PID 2>/dev/null | grep -v -)
		;;
	-o | --output)
		for word in "${words[@]}"; do
			case $word in
			--limits | --nodes | --pages | --users | --members | --buffers | \
				--labels | --tickets | --locks | --fragmentation | --cgroups | --quotas | \
				--caches) view=$word ;;
			esac
		done
		prefix=${cur%"${cur##*[,+]}"}
		choices=$("$tool" "$view" --list-columns | awk 'NR > 1 { print $1 }')
		;;
	*)
		if [ "$split" = true ]; then
			[ "$prev" != --prometheus ] || _filedir prom
			return
		fi
		choices=$("$tool" --help | grep '^ ' | grep -o -e '--[a-z][a-z-]*')
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -P "$prefix" -W "$choices" -- "${cur#"$prefix"}")
}

complete -F _pinpool_stat pinpool-stat
