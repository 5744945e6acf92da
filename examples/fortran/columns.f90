! Steps columns of air in time, with a learned heating rate: a model from [columns, 8] to [columns, 8] in float64.
!
!   gfortran relight.f90 columns.f90 $(pkg-config --libs relight) -o columns
!   ./columns heating.pt
program air_columns
  use relight
  implicit none

  integer, parameter :: levels = 8, columns = 5, steps = 20
  real(c_double), parameter :: time_step = 0.1_c_double
  real(c_double), target :: temperature(levels, columns), heating(levels, columns)
  character(len=4096) :: path
  type(c_ptr) :: model, forward, input, output
  integer :: level, column, step

  if (command_argument_count() /= 1) error stop 'usage: columns MODEL'
  call get_command_argument(1, path)
  call check(relight_module_load(trim(path)//c_null_char, c_null_ptr, model))
  call check(relight_module_set_training(model, 0))
  call check(relight_module_method(model, 'forward'//c_null_char, forward))
  input = borrow(c_loc(temperature), relight_float64, shape(temperature))
  output = borrow(c_loc(heating), relight_float64, shape(heating))

  do concurrent(level=1:levels, column=1:columns)
    temperature(level, column) = real(column, c_double)/level
  end do
  do step = 1, steps
    call check(relight_method_run_into(forward, [input], 1_c_int64_t, [output], 1_c_int64_t))
    temperature = temperature + time_step*heating
  end do
  print '(8f18.12)', temperature

  call relight_value_free(input)
  call relight_value_free(output)
  call relight_method_free(forward)
  call relight_module_free(model)
end program
