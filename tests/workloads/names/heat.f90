! Heats a plate with OpenMP, projects it onto waves, and formats the result. usage: heat ROUNDS
module plate
  implicit none
  integer, parameter :: n = 200
contains
  subroutine relax(old, new)
    real(8), intent(in) :: old(n, n)
    real(8), intent(inout) :: new(n, n)
    integer :: j
    !$omp parallel do num_threads(2)
    do j = 2, n - 1
      new(2:n-1, j) = (old(1:n-2, j) + old(3:n, j) + old(2:n-1, j-1) + old(2:n-1, j+1)) / 4
    end do
  end subroutine

  function spectrum(field, phase)
    real(8), intent(in) :: field(n, n), phase
    real(8) :: spectrum(n, n), waves(n, n)
    integer :: i, j
    forall (i = 1:n, j = 1:n) waves(i, j) = sin(phase + i * j * 0.01d0) * exp(-phase / j)
    spectrum = matmul(waves, field)
  end function
end module

program heat
  use plate
  implicit none
  real(8), save :: a(n, n) = 1, b(n, n) = 1
  character(16 * n) :: text
  integer :: rounds, round, step
  call get_command_argument(1, text)
  read (text, *) rounds
  a(1, :) = 100
  b(1, :) = 100
  do round = 1, rounds
    do step = 1, 10
      call relax(a, b)
      call relax(b, a)
    end do
    write (text, '(*(es16.8))') sum(spectrum(a, real(round, 8)), dim=1)
  end do
  print *, text(1:16)
end program
