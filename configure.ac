AC_PREREQ([2.69])
AC_INIT([calopipe], [0.3.0])
AC_CONFIG_SRCDIR([framework/calopipe/module.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([make])
# The Makefile needs GNU make.
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_PROG_CC
AC_PROG_LN_S
LT_INIT([disable-static])

# An HDF5 that was built with Autotools has no hdf5.pc. It is on the compiler's paths, or beside its h5cc.
PKG_CHECK_MODULES([HDF5], [hdf5 >= 1.10.5], [], [
    AC_PATH_PROG([H5CC], [h5cc])
    HDF5_LIBS=${HDF5_LIBS:--lhdf5}
    AS_IF([test -n "$H5CC"], [
        for flag in `"$H5CC" -show conftest.c`; do
            AS_CASE([$flag],
                [-I*], [HDF5_CFLAGS="$HDF5_CFLAGS $flag"],
                [-L*], [HDF5_LIBS="$flag -Wl,-rpath,${flag@%:@-L} $HDF5_LIBS"])
        done])
    saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $HDF5_CFLAGS" LIBS="$HDF5_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([@%:@include <hdf5.h>], [return H5Dget_num_chunks(0, 0, 0);])], [],
        [AC_MSG_ERROR([HDF5 1.10.5 or later was not found; see docs/install.md])])
    CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])
PKG_CHECK_MODULES([DEFLATE], [libdeflate], [],
    [AC_CHECK_LIB([deflate], [libdeflate_alloc_decompressor], [DEFLATE_LIBS=-ldeflate],
        [AC_MSG_ERROR([libdeflate was not found; see docs/install.md])])])
PKG_CHECK_MODULES([CODECS], [liblzf liblz4 libzstd])
PKG_CHECK_MODULES([CUNIT], [cunit], [], [AC_MSG_WARN([CUnit was not found, so "make check" will not build])])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([sqrt], [m])
AC_ARG_VAR([PYTHON], [Python with pytest, h5py and NumPy, for "make check"])
: "${PYTHON=python3}"

# Kernels give the same bits on every back end only if nothing is fused. calopipe.pc hands these on to plugins.
KERNEL_CFLAGS="-ffp-contract=off -fno-math-errno -fno-trapping-math"
AS_CASE([$host_cpu], [x86_64], [KERNEL_CFLAGS="$KERNEL_CFLAGS -mpopcnt"])
AC_SUBST([KERNEL_CFLAGS])
AC_SUBST([KERNEL_NVCCFLAGS], ["-std=c++17 -fmad=false -ftz=false -prec-div=true -prec-sqrt=true -Xcompiler=-ffp-contract=off"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "x$enable_werror" = xyes])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST (address,undefined if no list is given)])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined], [no], [enable_sanitizers=])
AS_IF([test -n "$enable_sanitizers"],
    [CHECK_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZERS], [$enable_sanitizers])

AC_ARG_ENABLE([test-teams],
    [AS_HELP_STRING([--enable-test-teams], [run CPU kernels with four threads for each event, to find races])])
AS_IF([test "x$enable_test_teams" = xyes], [CHECK_CFLAGS="$CHECK_CFLAGS -DCP_TEST_TEAMS"])
AC_SUBST([CHECK_CFLAGS])

CP_FIND_CUDA
CP_FIND_ROOT

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([back ends: cpu$cuda_summary$root_summary])
