_vesper() {
    local i cur prev opts cmd
    COMPREPLY=()
    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
        cur="$2"
    else
        cur="${COMP_WORDS[COMP_CWORD]}"
    fi
    prev="$3"
    cmd=""
    opts=""

    for i in "${COMP_WORDS[@]:0:COMP_CWORD}"
    do
        case "${cmd},${i}" in
            ",$1")
                cmd="vesper"
                ;;
            vesper,ctl)
                cmd="vesper__subcmd__ctl"
                ;;
            vesper,doctor)
                cmd="vesper__subcmd__doctor"
                ;;
            vesper,export)
                cmd="vesper__subcmd__export"
                ;;
            vesper,job)
                cmd="vesper__subcmd__job"
                ;;
            vesper,merge)
                cmd="vesper__subcmd__merge"
                ;;
            vesper,record)
                cmd="vesper__subcmd__record"
                ;;
            vesper,recover)
                cmd="vesper__subcmd__recover"
                ;;
            vesper,report)
                cmd="vesper__subcmd__report"
                ;;
            vesper,topology)
                cmd="vesper__subcmd__topology"
                ;;
            vesper__subcmd__ctl,live)
                cmd="vesper__subcmd__ctl__subcmd__live"
                ;;
            vesper__subcmd__ctl,mark)
                cmd="vesper__subcmd__ctl__subcmd__mark"
                ;;
            vesper__subcmd__ctl,snapshot)
                cmd="vesper__subcmd__ctl__subcmd__snapshot"
                ;;
            vesper__subcmd__ctl,start)
                cmd="vesper__subcmd__ctl__subcmd__start"
                ;;
            vesper__subcmd__ctl,stop)
                cmd="vesper__subcmd__ctl__subcmd__stop"
                ;;
            *)
                ;;
        esac
    done

    case "${cmd}" in
        vesper)
            opts="-h -V --help --version record report export ctl job merge recover topology doctor"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 1 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl)
            opts="-h --help start stop mark snapshot live"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl__subcmd__live)
            opts="-h --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 3 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl__subcmd__mark)
            opts="-h --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 3 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl__subcmd__snapshot)
            opts="-o -h --output --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 3 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl__subcmd__start)
            opts="-h --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 3 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__ctl__subcmd__stop)
            opts="-h --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 3 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__doctor)
            opts="-o -p -a -A -k -m -u -U -q -v -e -F -c -g -s -E -t -S -X -i -x -I -h --self-test --output --output-trace --force --no-convert --max-size --overhead --pid --all-cpus --all-cpus-sampling --clockid --dwarf --mmap-pages --drop-root --as-user --quiet --verbose --dump-config --list-events --list-tracepoints --list-clockids --delay --start-paused --start-on-file --window --duration --live --keep-last --snapshot-on --event --frequency --count --call-graph --unwind --stack-size --off-cpu --syscall --posix-io --follow --cgroup --instruction-sampling --no-instruction-sampling --process-recording --no-process-recording --kernel --no-kernel --python --no-python --metric-event --standard-metrics --metric-frequency --metric-leader --metric-count --userspace-metric-event --userspace-readout-interval --tracepoint --block-io --sensors --x86-energy --health --readout-interval --sensors-read-interval --nec-readout-interval --nec-check-interval --nec-metric-interval --nec-counters-only --cuda-readout-interval --cuda-counters --cuda-metric-set --cuda-metric --list-cuda-metrics --cuda-api --cuda-graphs --cuda-memory --cuda-pc-sampling --no-cupti-hooks --capture-range --capture-profiler-api --cuda-sm --cuda-sm-interval --cuda-sm-kernel --cuda-tpc-mask --cuda-tpcs --mpi --job --rank-env --accel --x86-adapt-knob --list-knobs --perf-readout-interval --tracepoint-read-interval --block-io-read-interval --posix-io-read-interval --ringbuf-read-interval --ringbuf-size --socket --ld-library-path --disassemble --no-disassemble --no-ip --nec --cuda --openmp --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output-trace)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --max-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --overhead)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --pid)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -p)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --clockid)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                -k)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                --dwarf)
                    COMPREPLY=($(compgen -W "none local full" -- "${cur}"))
                    return 0
                    ;;
                --mmap-pages)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -m)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --as-user)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -U)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --delay)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --start-on-file)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --window)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --duration)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --keep-last)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --snapshot-on)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -e)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -F)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -c)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --unwind)
                    COMPREPLY=($(compgen -W "auto fp dwarf" -- "${cur}"))
                    return 0
                    ;;
                --stack-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --syscall)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -s)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --follow)
                    COMPREPLY=($(compgen -W "auto filter inherit" -- "${cur}"))
                    return 0
                    ;;
                --cgroup)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -E)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-leader)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -t)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --health)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -i)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --sensors-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-check-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-metric-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-counters)
                    COMPREPLY=($(compgen -W "auto pm gpm nvml off" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric-set)
                    COMPREPLY=($(compgen -W "full sm" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-graphs)
                    COMPREPLY=($(compgen -W "nodes whole" -- "${cur}"))
                    return 0
                    ;;
                --capture-range)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm)
                    COMPREPLY=($(compgen -W "blocks warps" -- "${cur}"))
                    return 0
                    ;;
                --cuda-sm-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm-kernel)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpc-mask)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpcs)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --mpi)
                    COMPREPLY=($(compgen -W "trace summary" -- "${cur}"))
                    return 0
                    ;;
                --job)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --rank-env)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --accel)
                    COMPREPLY=($(compgen -W "nvidia nec openmp" -- "${cur}"))
                    return 0
                    ;;
                --x86-adapt-knob)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -x)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --perf-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -I)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --block-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --posix-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --socket)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ld-library-path)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__export)
            opts="-o -f -h --output --format --table --from --to --host --process --rank --device --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --format)
                    COMPREPLY=($(compgen -W "perfetto firefox pprof folded otf2-regions csv" -- "${cur}"))
                    return 0
                    ;;
                -f)
                    COMPREPLY=($(compgen -W "perfetto firefox pprof folded otf2-regions csv" -- "${cur}"))
                    return 0
                    ;;
                --table)
                    COMPREPLY=($(compgen -W "samples spans metrics warps io messages" -- "${cur}"))
                    return 0
                    ;;
                --from)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --to)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --host)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --process)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --rank)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --device)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__job)
            opts="-o -a -A -k -m -u -U -q -v -e -F -c -g -s -E -t -S -X -i -x -I -p -h --output --output-trace --force --no-convert --max-size --overhead --all-cpus --all-cpus-sampling --clockid --dwarf --mmap-pages --drop-root --as-user --quiet --verbose --dump-config --list-events --list-tracepoints --list-clockids --delay --start-paused --start-on-file --window --duration --keep-last --snapshot-on --event --frequency --count --call-graph --unwind --stack-size --off-cpu --syscall --posix-io --follow --cgroup --instruction-sampling --no-instruction-sampling --process-recording --no-process-recording --kernel --no-kernel --python --no-python --metric-event --standard-metrics --metric-frequency --metric-leader --metric-count --userspace-metric-event --userspace-readout-interval --tracepoint --block-io --sensors --x86-energy --health --readout-interval --sensors-read-interval --nec-readout-interval --nec-check-interval --nec-metric-interval --nec-counters-only --cuda-readout-interval --cuda-counters --cuda-metric-set --cuda-metric --list-cuda-metrics --cuda-api --cuda-graphs --cuda-memory --cuda-pc-sampling --no-cupti-hooks --capture-range --capture-profiler-api --cuda-sm --cuda-sm-interval --cuda-sm-kernel --cuda-tpc-mask --cuda-tpcs --mpi --job --rank-env --accel --x86-adapt-knob --list-knobs --perf-readout-interval --tracepoint-read-interval --block-io-read-interval --posix-io-read-interval --ringbuf-read-interval --ringbuf-size --socket --ld-library-path --disassemble --no-disassemble --no-ip --nec --cuda --openmp --ranks --require --scratch --whole-node --per-node --until-file --pid --live --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output-trace)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --max-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --overhead)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --clockid)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                -k)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                --dwarf)
                    COMPREPLY=($(compgen -W "none local full" -- "${cur}"))
                    return 0
                    ;;
                --mmap-pages)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -m)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --as-user)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -U)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --delay)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --start-on-file)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --window)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --duration)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --keep-last)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --snapshot-on)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -e)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -F)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -c)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --unwind)
                    COMPREPLY=($(compgen -W "auto fp dwarf" -- "${cur}"))
                    return 0
                    ;;
                --stack-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --syscall)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -s)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --follow)
                    COMPREPLY=($(compgen -W "auto filter inherit" -- "${cur}"))
                    return 0
                    ;;
                --cgroup)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -E)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-leader)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -t)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --health)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -i)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --sensors-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-check-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-metric-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-counters)
                    COMPREPLY=($(compgen -W "auto pm gpm nvml off" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric-set)
                    COMPREPLY=($(compgen -W "full sm" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-graphs)
                    COMPREPLY=($(compgen -W "nodes whole" -- "${cur}"))
                    return 0
                    ;;
                --capture-range)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm)
                    COMPREPLY=($(compgen -W "blocks warps" -- "${cur}"))
                    return 0
                    ;;
                --cuda-sm-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm-kernel)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpc-mask)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpcs)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --mpi)
                    COMPREPLY=($(compgen -W "trace summary" -- "${cur}"))
                    return 0
                    ;;
                --job)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --rank-env)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --accel)
                    COMPREPLY=($(compgen -W "nvidia nec openmp" -- "${cur}"))
                    return 0
                    ;;
                --x86-adapt-knob)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -x)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --perf-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -I)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --block-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --posix-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --socket)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ld-library-path)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ranks)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --require)
                    COMPREPLY=($(compgen -W "cpu nec cuda mpi tracepoints block-io sensors energy health plugins" -- "${cur}"))
                    return 0
                    ;;
                --scratch)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --until-file)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --pid)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -p)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__merge)
            opts="-o -h --output --force --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__record)
            opts="-o -p -a -A -k -m -u -U -q -v -e -F -c -g -s -E -t -S -X -i -x -I -h --output --output-trace --force --no-convert --max-size --overhead --pid --all-cpus --all-cpus-sampling --clockid --dwarf --mmap-pages --drop-root --as-user --quiet --verbose --dump-config --list-events --list-tracepoints --list-clockids --delay --start-paused --start-on-file --window --duration --live --keep-last --snapshot-on --event --frequency --count --call-graph --unwind --stack-size --off-cpu --syscall --posix-io --follow --cgroup --instruction-sampling --no-instruction-sampling --process-recording --no-process-recording --kernel --no-kernel --python --no-python --metric-event --standard-metrics --metric-frequency --metric-leader --metric-count --userspace-metric-event --userspace-readout-interval --tracepoint --block-io --sensors --x86-energy --health --readout-interval --sensors-read-interval --nec-readout-interval --nec-check-interval --nec-metric-interval --nec-counters-only --cuda-readout-interval --cuda-counters --cuda-metric-set --cuda-metric --list-cuda-metrics --cuda-api --cuda-graphs --cuda-memory --cuda-pc-sampling --no-cupti-hooks --capture-range --capture-profiler-api --cuda-sm --cuda-sm-interval --cuda-sm-kernel --cuda-tpc-mask --cuda-tpcs --mpi --job --rank-env --accel --x86-adapt-knob --list-knobs --perf-readout-interval --tracepoint-read-interval --block-io-read-interval --posix-io-read-interval --ringbuf-read-interval --ringbuf-size --socket --ld-library-path --disassemble --no-disassemble --no-ip --nec --cuda --openmp --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --output-trace)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --output)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -o)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --max-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --overhead)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --pid)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -p)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --clockid)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                -k)
                    COMPREPLY=($(compgen -W "monotonic-raw monotonic boottime realtime tai" -- "${cur}"))
                    return 0
                    ;;
                --dwarf)
                    COMPREPLY=($(compgen -W "none local full" -- "${cur}"))
                    return 0
                    ;;
                --mmap-pages)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -m)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --as-user)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -U)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --delay)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --start-on-file)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --window)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --duration)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --keep-last)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --snapshot-on)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -e)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -F)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -c)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --unwind)
                    COMPREPLY=($(compgen -W "auto fp dwarf" -- "${cur}"))
                    return 0
                    ;;
                --stack-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --syscall)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -s)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --follow)
                    COMPREPLY=($(compgen -W "auto filter inherit" -- "${cur}"))
                    return 0
                    ;;
                --cgroup)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -E)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-frequency)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-leader)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --metric-count)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-metric-event)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --userspace-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -t)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --health)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -i)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --sensors-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-check-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --nec-metric-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-counters)
                    COMPREPLY=($(compgen -W "auto pm gpm nvml off" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric-set)
                    COMPREPLY=($(compgen -W "full sm" -- "${cur}"))
                    return 0
                    ;;
                --cuda-metric)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-graphs)
                    COMPREPLY=($(compgen -W "nodes whole" -- "${cur}"))
                    return 0
                    ;;
                --capture-range)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm)
                    COMPREPLY=($(compgen -W "blocks warps" -- "${cur}"))
                    return 0
                    ;;
                --cuda-sm-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-sm-kernel)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpc-mask)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --cuda-tpcs)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --mpi)
                    COMPREPLY=($(compgen -W "trace summary" -- "${cur}"))
                    return 0
                    ;;
                --job)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --rank-env)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --accel)
                    COMPREPLY=($(compgen -W "nvidia nec openmp" -- "${cur}"))
                    return 0
                    ;;
                --x86-adapt-knob)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -x)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --perf-readout-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                -I)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --tracepoint-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --block-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --posix-io-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-read-interval)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ringbuf-size)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --socket)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --ld-library-path)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__recover)
            opts="-h --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__report)
            opts="-h --json --html --serve --sort --tree --callers --source --source-root --by --diff --fail-if-slower --scaling --sm --full-names --top --from --to --host --process --rank --device --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --html)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --serve)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --sort)
                    COMPREPLY=($(compgen -W "self total" -- "${cur}"))
                    return 0
                    ;;
                --callers)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --source)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --source-root)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --by)
                    COMPREPLY=($(compgen -W "rank thread process host library user job" -- "${cur}"))
                    return 0
                    ;;
                --diff)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --fail-if-slower)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --scaling)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --top)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --from)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --to)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --host)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --process)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --rank)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                --device)
                    COMPREPLY=($(compgen -f "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
        vesper__subcmd__topology)
            opts="-h --json --help"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 2 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
    esac
}

if [[ "${BASH_VERSINFO[0]}" -eq 4 && "${BASH_VERSINFO[1]}" -ge 4 || "${BASH_VERSINFO[0]}" -gt 4 ]]; then
    complete -F _vesper -o nosort -o bashdefault -o default vesper
else
    complete -F _vesper -o bashdefault -o default vesper
fi
