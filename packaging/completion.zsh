#compdef ipcprof

local -a collect rows format range
collect=(
    '*'{-p+,--pid=}'[attach to processes]:process:_pids'
    '*'{-t+,--tid=}'[attach to these threads only]:thread:'
    '--cgroup=[attach to the processes of a cgroup]:cgroup:_directories'
    {-a,--all}'[sample every process]'
    '--no-children[leave out child processes]'
    {-d+,--duration=}'[stop after this time]:time:'
    {-F+,--frequency=}'[samples per second and thread]:rate:'
    {-g,--stacks}'[take a call stack on every sample]'
    '--no-stacks[take no call stacks]'
    '--method=[how to count]:method:(auto counters replay timer)'
    '--max-pause=[longest stop of a thread]:milliseconds:'
    '--no-source[keep no source text]'
)
rows=(
    '--by=[what a row is]:row:(function line loop instruction module thread process time data wait)'
    '--sort=[column to sort by]:column:(share cpi ipc instructions memory_bound cache_mpki name)'
)
format=(
    '--format=[kind of report]:format:(text json csv folded pprof callgrind html)'
    '--top=[rows to show]:count:'
)
range=(
    '--from=[leave out the run before]:time:'
    '--to=[leave out the run after]:time:'
)
local fold='--fold[count library code in the code that calls it]'
local symfs='--symfs=[where the binaries of a perf.data are]:folder:_directories'
local -a output=({-o+,--output=}'[where the result goes]:file:_files')
local source='*--source-dir=[also look for sources here]:folder:_directories'
local files='*:profile:_files' command=$words[2]

local -i dashes=$words[(i)--]
if (( dashes < CURRENT )); then
    shift dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi
if (( CURRENT > 2 )) && [[ $command != -* ]]; then
    shift words
    (( CURRENT-- ))
else
    command=
fi

case $command in
record) _arguments $collect $output $source ;;
report) _arguments $rows $fold $format $range $symfs $output $source $files ;;
view) _arguments $rows $fold $range $symfs $source $files ;;
annotate)
    _arguments $range $symfs $output $source '--source[only the source]' '--assembly[only the assembly]' \
        '--all[the cold parts too]' ':function:' $files
    ;;
diff)
    _arguments $rows $format $symfs $source $output '--noise=[how much two runs differ]:percent:' \
        '--fail-above=[exit 3 if slower by this much]:percent:' $files
    ;;
demo) _arguments '*:demo:(simd divide spin memory accumulators sleep neighbour matrix allocation copying lock false-sharing true-sharing tlb forwarding denormals conflict)' ;;
doctor) _arguments '--measure[measure the limits of this machine]' '--verify[check the figures on loops of known cost]' ;;
*)
    _arguments $collect $rows $fold $format $output $source '--save=[also save the profile]:file:_files' \
        '--version[print the version]' '1:command:(record report view annotate diff demo doctor)'
    ;;
esac
