# CP_FIND_CUDA: looks for nvcc 12 or later and tries it. Sets the conditional CUDA, NVCC, CUDA_ARCH_FLAGS, CUDA_LIBDIR
# and cuda_summary. Without a usable compiler the build goes on for the CPU, unless --with-cuda was given.
AC_DEFUN([CP_FIND_CUDA], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require CUDA, from DIR if given])
AS_HELP_STRING([--without-cuda], [build for the CPU only])], [], [with_cuda=auto])
AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch=LIST],
    [architectures, such as 80,90 (default: the cards present, or else the common ones)])])
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags])
: "${NVCCFLAGS=-O3 -lineinfo}"
AC_ARG_VAR([CUDAHOSTCXX], [C++ compiler for nvcc, if the system's does not suit it; plugins get it too])
KERNEL_NVCCFLAGS="$KERNEL_NVCCFLAGS${CUDAHOSTCXX:+ -ccbin=$CUDAHOSTCXX}"

cuda_problem=
AS_CASE([$with_cuda],
    [no], [cuda_problem="--without-cuda was given"],
    [yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])
AS_IF([test -z "$cuda_problem" && test -z "$NVCC"], [cuda_problem="nvcc was not found"])
AS_IF([test -z "$cuda_problem"], [_CP_CUDA_VERSION])
AS_IF([test -z "$cuda_problem"], [_CP_CUDA_ARCHITECTURES])
AS_IF([test -z "$cuda_problem"], [_CP_CUDA_TRIAL])

AS_IF([test -z "$cuda_problem"], [cuda_summary=", cuda $cuda_version (architectures: $cuda_archs)"],
    [test "x$with_cuda" = xauto || test "x$with_cuda" = xno], [cuda_summary=" only, because $cuda_problem"],
    [AC_MSG_ERROR([CUDA was asked for, but $cuda_problem])])
AM_CONDITIONAL([CUDA], [test -z "$cuda_problem"])
])

AC_DEFUN([_CP_CUDA_VERSION], [
cuda_version=`$NVCC --version | sed -n 's/.*release \(@<:@0-9.@:>@*\),.*/\1/p'`
AS_VERSION_COMPARE([$cuda_version], [12], [cuda_problem="$NVCC is version $cuda_version, and 12 or later is needed"])
])

# Kernels need sm_70, for __grid_constant__. The newest architecture also gets PTX, which the driver compiles for later cards.
AC_DEFUN([_CP_CUDA_ARCHITECTURES], [
cuda_known=`$NVCC --list-gpu-arch | sed 's/compute_//' | grep -vx '@<:@1-6@:>@.'`
cuda_archs=`echo "$with_cuda_arch" | sed 's/sm_//g; s/\.//g; s/@<:@,;@:>@/ /g'`
for arch in $cuda_archs; do
    echo "$cuda_known" | grep -qx "$arch" ||
        AC_MSG_ERROR([--with-cuda-arch: $NVCC cannot build calopipe for $arch, only for `echo $cuda_known`])
done
test -n "$cuda_archs" ||
    cuda_archs=`nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | grep -Fx "$cuda_known"`
test -n "$cuda_archs" || cuda_archs=`printf '%s\n' 70 75 80 86 89 90 100 120 | grep -Fx "$cuda_known"`
cuda_archs=`printf '%s\n' $cuda_archs | sort -nu | xargs`
CUDA_ARCH_FLAGS=
for arch in $cuda_archs; do
    CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode=arch=compute_$arch,code=sm_$arch"
done
AC_SUBST([CUDA_ARCH_FLAGS], ["$CUDA_ARCH_FLAGS -gencode=arch=compute_$arch,code=compute_$arch"])
])

# Links a kernel against the shared runtime, and notes where nvcc keeps that.
AC_DEFUN([_CP_CUDA_TRIAL], [
AC_MSG_CHECKING([whether $NVCC builds a kernel])
echo '__global__ void kernel() {} int main() { kernel<<<1, 1>>>(); }' >conftest.cu
AS_IF([$NVCC $KERNEL_NVCCFLAGS $NVCCFLAGS -arch=sm_$arch -cudart=shared -Xlinker=--trace -o conftest conftest.cu \
        >conftest.out 2>&AS_MESSAGE_LOG_FD], [
    AC_MSG_RESULT([yes])
    cuda_runtime=`grep -o '/@<:@^ ()@:>@*libcudart\.so' conftest.out | head -n 1`
    cuda_runtime=`dirname "$cuda_runtime"`
    AC_SUBST([CUDA_LIBDIR], [`cd "$cuda_runtime" && pwd`])
], [
    AC_MSG_RESULT([no])
    cuda_problem="$NVCC cannot build a kernel (see config.log)"
])
rm -f conftest conftest.cu conftest.out
])
