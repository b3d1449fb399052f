! The ranges, marks, starts and stops of vesper.h, for Fortran 2008. Compile this file with the
! program. Without Vesper the calls do nothing.
module vesper
    use, intrinsic :: iso_c_binding, only: &
        c_char, c_int, c_int32_t, c_int64_t, c_long, c_null_char, c_size_t
    implicit none
    private
    public :: vesper_range_begin, vesper_range_end, vesper_mark, vesper_start, vesper_stop

    integer(c_int), parameter :: unknown = -2, here = -100, no_follow = 256, basic = 2047
    ! For reading and writing, without waiting, and closed by exec.
    integer(c_int), parameter :: pipe_flags = 526338, monotonic_raw = 4
    integer(c_int) :: pipe = unknown

    type, bind(c) :: record
        integer(c_int64_t) :: time
        integer(c_int32_t) :: pid, tid, kind, length
        character(kind=c_char) :: name(1000)
    end type record

    interface
        integer(c_int) function getpid() bind(c)
            import
            implicit none
        end function getpid
        integer(c_int) function geteuid() bind(c)
            import
            implicit none
        end function geteuid
        integer(c_int) function statx(directory, path, flags, mask, status) bind(c)
            import
            implicit none
            integer(c_int), value :: directory, flags, mask
            character(kind=c_char), intent(in) :: path(*)
            integer(c_int32_t), intent(out) :: status(64)
        end function statx
        integer(c_int) function open_file(path, flags) bind(c, name="open")
            import
            implicit none
            character(kind=c_char), intent(in) :: path(*)
            integer(c_int), value :: flags
        end function open_file
        integer(c_long) function readlink(path, text, room) bind(c)
            import
            implicit none
            character(kind=c_char), intent(in) :: path(*)
            character(kind=c_char), intent(inout) :: text(*)
            integer(c_size_t), value :: room
        end function readlink
        subroutine clock_gettime(clock, time) bind(c)
            import
            implicit none
            integer(c_int), value :: clock
            integer(c_long), intent(out) :: time(2)
        end subroutine clock_gettime
        subroutine write_file(file, bytes, length) bind(c, name="write")
            import
            implicit none
            integer(c_int), value :: file
            type(record), intent(in) :: bytes
            integer(c_size_t), value :: length
        end subroutine write_file
    end interface

contains

    subroutine vesper_range_begin(name)
        character(*), intent(in) :: name
        if (pipe /= -1) call send(0, name)
    end subroutine vesper_range_begin

    subroutine vesper_range_end()
        if (pipe /= -1) call send(1, "")
    end subroutine vesper_range_end

    subroutine vesper_mark(name)
        character(*), intent(in) :: name
        if (pipe /= -1) call send(2, name)
    end subroutine vesper_mark

    subroutine vesper_start()
        if (pipe /= -1) call send(3, "")
    end subroutine vesper_start

    subroutine vesper_stop()
        if (pipe /= -1) call send(4, "")
    end subroutine vesper_stop

    ! Opens the pipe that is named after this process or an ancestor, if the same user owns it.
    recursive integer(c_int) function open_pipe()
        character(256) :: path, text
        integer(c_int32_t) :: status(64)
        integer :: pid, depth, unit, error
        open_pipe = -1
        pid = getpid()
        do depth = 1, 64
            write (path, "(a, i0, a)") "/dev/shm/vesper-annotations-", pid, c_null_char
            if (statx(here, path, no_follow, basic, status) == 0) then
                if (status(6) == geteuid() .and. ibits(status(8), 12, 4) == 1) then
                    open_pipe = open_file(path, pipe_flags)
                    return
                end if
            end if
            write (path, "(a, i0, a)") "/proc/", pid, "/stat"
            open (newunit=unit, file=path, action="read", status="old", iostat=error)
            if (error /= 0) return
            read (unit, "(a)", iostat=error) text
            close (unit)
            if (error == 0) read (text(index(text, ")", .true.) + 4:), *, iostat=error) pid
            if (error /= 0 .or. pid <= 0) return
        end do
    end function open_pipe

    recursive subroutine send(kind, name)
        integer, intent(in) :: kind
        character(*), intent(in) :: name
        type(record) :: it
        character(32) :: link
        integer(c_long) :: time(2), length
        integer :: at
        !$omp critical (vesper_search)
        if (pipe == unknown) pipe = open_pipe()
        !$omp end critical (vesper_search)
        call clock_gettime(monotonic_raw, time)
        it%time = time(1) * 1000000000_c_int64_t + time(2)
        it%pid = getpid()
        it%tid = 0
        ! It leads to PID/task/TID. Older C libraries have no gettid.
        link = ""
        length = readlink("/proc/thread-self"//c_null_char, link, len(link, c_size_t))
        do at = index(link, "/", .true.) + 1, int(length)
            it%tid = 10 * it%tid + iachar(link(at:at)) - iachar("0")
        end do
        it%kind = kind
        it%length = min(len_trim(name), size(it%name))
        do at = 1, it%length
            it%name(at) = name(at:at)
        end do
        call write_file(pipe, it, int(24 + it%length, c_size_t))
    end subroutine send
end module vesper
