# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Bash completion for pinpool-ctl.

_pinpool_ctl_operands() {
	local memory='--pages --require-pages --node --require-node --idle --evictable'

	case $command,$cur in
	,-*) echo --help --version ;;
	,*) echo create keep grow trim clear preload remove limits quota load-module unload-module ;;
	create,-*) echo "--size --max-size --trim-after --mode --group --cache --tag --exclusive $memory" ;;
	keep,-*) echo "--size --max-size --trim-after --mode --group --cache --tag $memory" ;;
	grow,-*) echo --size ;;
	trim,-*) echo --size --id ;;
	preload,-*) echo "--drop-cache $memory" ;;
	remove,-*) echo --id --file --force ;;
	load-module,-*) echo --module ;;
	*,-*) ;;
	limits,* | load-module,*)
		echo max_{bytes,user_bytes,persistent_bytes,user_kernel_bytes}=
		echo max_container_{bytes,persistent_bytes}=
		echo max_{pools,members,buffers,tickets,labels,segments}=
		;;
	quota,*) echo max_{bytes,persistent_bytes}= ;;
	create,* | keep,* | grow,* | trim,* | clear,* | remove,*)
		# Any user can name a pool, so offer only names that need no quoting.
		find "${PINPOOL_DIR:-/run/pinpool}" -maxdepth 1 -type f -printf '%f\0' 2>/dev/null |
			grep -zx '[[:alnum:]_][[:alnum:]_.-]*' | tr '\0' '\n'
		;;
	esac
	[[ ! $command || $cur != -* ]] || echo --quiet --help
}

_pinpool_ctl() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split choices command='' word

	_init_completion -s || return
	for word in "${words[@]:1:cword-1}"; do
		case $word in
		create | keep | grow | trim | clear | preload | remove | limits | quota | load-module | unload-module)
			command=${command:-$word}
			;;
		esac
	done
	case $prev in
	-s | --size | --max-size | --idle | --trim-after | --tag | -m | --mode) return ;;
	--pages) choices='auto thp base hugetlb 2M 1G' ;;
	--node)
		choices="interleave $("${1%ctl}stat" --nodes -no NODE 2>/dev/null)"
		;;
	--id) choices=$("${1%ctl}stat" -no ID 2>/dev/null) ;;
	-g | --group)
		mapfile -t COMPREPLY < <(compgen -g -- "$cur")
		return
		;;
	*)
		if [[ $prev == --file || $prev == --module || ($command == preload && $cur != -*) ]]; then
			_filedir
			return
		fi
		choices=$(_pinpool_ctl_operands)
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
	[[ ${COMPREPLY[0]} != *= ]] || compopt -o nospace
}

complete -F _pinpool_ctl pinpool-ctl
