! Relaxes a rod in a parallel loop of a module procedure, for a second of CPU time.
module rod
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   private
   public :: relax
contains
   subroutine relax(heat)
      real(real64), intent(inout) :: heat(:)
      integer :: i
      !$omp parallel do
      do i = 1, size(heat)
         heat(i) = sin(heat(i)) + exp(-heat(i))
      end do
   end subroutine relax
end module rod

program heat
   use, intrinsic :: iso_fortran_env, only: real64
   use rod, only: relax
   implicit none (type, external)
   real(real64), allocatable :: cells(:)
   real(real64) :: seconds
   allocate (cells(400000), source=1d0)
   seconds = 0
   do while (seconds < 1)
      call relax(cells)
      call cpu_time(seconds)
   end do
   if (sum(cells) < 0) error stop
end program heat
