! Has a range `inner` of 0.2 s within a range `step`, between a start and a stop.
program annotated
    use vesper, only: vesper_range_begin, vesper_range_end, vesper_mark, vesper_start, vesper_stop
    implicit none
    real :: start, now
    call vesper_start()
    call vesper_range_begin("step")
    call vesper_range_begin("inner  ")
    call cpu_time(start)
    now = start
    do while (now < start + 0.2)
        call cpu_time(now)
    end do
    call vesper_range_end()
    call vesper_range_end()
    call vesper_mark("done")
    call vesper_stop()
end program annotated
