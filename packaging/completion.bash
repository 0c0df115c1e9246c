# bash completion for ipcprof. The options come from the program's own --help.

_ipcprof_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]#=}")
}

_ipcprof() {
    local commands='record report view annotate diff demo doctor'
    local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} command=() i
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            ((i + 1 < COMP_CWORD)) || _ipcprof_offer -c
            return 0
        fi
    done
    ((COMP_CWORD > 1)) && [[ " $commands " == *" ${COMP_WORDS[1]} "* ]] && command=("${COMP_WORDS[1]}")
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}

    case $option in
    -p | --pid | -t | --tid) _ipcprof_offer -W "$(ps -e -o pid=)" ;;
    --method) _ipcprof_offer -W 'auto counters replay timer' ;;
    --by) _ipcprof_offer -W 'function line loop instruction module thread process time data wait' ;;
    --format) _ipcprof_offer -W 'text json csv folded pprof callgrind html' ;;
    --sort) _ipcprof_offer -W 'share cpi ipc instructions memory_bound cache_mpki name' ;;
    --symfs | --source-dir | --cgroup) _ipcprof_offer -d ;;
    *)
        if [[ $word == -* ]]; then
            _ipcprof_offer -W "$("$1" "${command[@]}" --help | grep -oE -- ' --[a-z][a-z-]*' | sort -u)"
        elif ((COMP_CWORD == 1)); then
            _ipcprof_offer -W "$commands"
        elif [[ ${command[*]} == demo ]]; then
            _ipcprof_offer -W 'simd divide spin memory accumulators sleep neighbour matrix allocation copying lock false-sharing true-sharing tlb forwarding denormals conflict'
        fi
        ;;
    esac
}

complete -o default -F _ipcprof ipcprof
