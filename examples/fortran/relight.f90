! The part of relight/c_api.h that a simulation needs. A handle is a c_ptr, and the rest binds in the same way.
module relight
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  integer(c_int32_t), parameter :: relight_float32 = 6, relight_float64 = 7

  interface
    integer(c_int32_t) function relight_module_load(path, options, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int32_t) function relight_module_set_training(model, flag) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int32_t), value :: flag
    end function

    integer(c_int32_t) function relight_module_method(model, name, method) bind(c)
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(out) :: method
    end function

    integer(c_int32_t) function relight_tensor_borrow(data, dtype, sizes, strides, axes, release, context, &
                                                      tensor) bind(c)
      import
      type(c_ptr), value :: data, strides, context
      integer(c_int32_t), value :: dtype
      integer(c_int64_t), intent(in) :: sizes(*)
      integer(c_int64_t), value :: axes
      type(c_funptr), value :: release
      type(c_ptr), intent(out) :: tensor
    end function

    integer(c_int32_t) function relight_method_run_into(method, arguments, count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: method
      type(c_ptr), intent(in) :: arguments(*), outputs(*)
      integer(c_int64_t), value :: count, output_count
    end function

    subroutine relight_value_free(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end subroutine

    subroutine relight_method_free(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end subroutine

    subroutine relight_module_free(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end subroutine

    type(c_ptr) function relight_last_error() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Stops the program with Relight's message, if a call failed.
  subroutine check(status)
    integer(c_int32_t), intent(in) :: status
    character(kind=c_char), pointer :: message(:)

    if (status == 0) return
    call c_f_pointer(relight_last_error(), message, [strlen(relight_last_error())])
    write (error_unit, '(*(a))') 'error: ', message
    stop 1
  end subroutine

  ! A tensor over a contiguous array that has the target attribute. Fortran's first index varies fastest and
  ! the model's last, so the model sees a(levels, columns) as [columns, levels].
  type(c_ptr) function borrow(data, dtype, extents) result(tensor)
    type(c_ptr), intent(in) :: data
    integer(c_int32_t), intent(in) :: dtype
    integer, intent(in) :: extents(:)

    call check(relight_tensor_borrow(data, dtype, int(extents(size(extents):1:-1), c_int64_t), c_null_ptr, &
                                     size(extents, kind=c_int64_t), c_null_funptr, c_null_ptr, tensor))
  end function
end module
