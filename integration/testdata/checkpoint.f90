! Writes a file that must not exist, under the name in its argument.
program checkpoint
  implicit none
  character(len=200) :: name
  integer :: unit

  call get_command_argument(1, name)
  open (newunit=unit, file=trim(name), status='NEW', form='unformatted')
  write (unit) 1.0d0
  close (unit)
end program checkpoint
