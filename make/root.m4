# CP_FIND_ROOT: decides whether root_input and root_output are built, and sets root_summary.
AC_DEFUN([CP_FIND_ROOT], [
AC_ARG_WITH([root], [AS_HELP_STRING([--with-root@<:@=FOLDER@:>@],
    [build the plugins for ROOT files, with the ROOT in that folder or on the PATH (default: if one is found)])])
AC_ARG_VAR([ROOT_CONFIG], [the root-config of the ROOT to use (default: the one on the PATH)])
AC_ARG_VAR([ROOT_CXX], [C++ compiler for the ROOT plugins (default: CXX, or c++)])
AC_ARG_VAR([ROOT_CXXFLAGS], [its flags (default: -O3)])
: "${ROOT_CXX=${CXX:-c++}}" "${ROOT_CXXFLAGS=-O3}"
root_obstacle=
AS_CASE([$with_root],
    [no], [root_obstacle="not wanted"],
    [''|yes], [AC_PATH_PROG([ROOT_CONFIG], [root-config])],
    [ROOT_CONFIG=$with_root/bin/root-config])
AS_IF([test -z "$root_obstacle" && ! root_version=$("$ROOT_CONFIG" --version 2>/dev/null)],
    [root_obstacle="no root-config was found"])
AS_IF([test -z "$root_obstacle"], [
    AC_MSG_CHECKING([whether $ROOT_CXX builds with ROOT $root_version])
    root_libdir=$("$ROOT_CONFIG" --libdir)
    ROOT_CPPFLAGS="$("$ROOT_CONFIG" --auxcflags) -isystem $("$ROOT_CONFIG" --incdir)"
    AS_IF([test "$("$ROOT_CONFIG" --incdir)" = /usr/include], [ROOT_CPPFLAGS=$("$ROOT_CONFIG" --auxcflags)])
    ROOT_LIBS="-L$root_libdir -Wl,-rpath,$root_libdir -lROOTNTuple -lHist -lTree -lRIO -lCore"
    cat >conftest.cpp <<'END'
#include <ROOT/RField.hxx>
auto root = &ROOT::RFieldBase::GetTypeChecksum;
auto plain = ROOT::ENTupleStructure::kPlain;
int main() { return !ROOT::RField<float>("energy").IsSimple(); }
END
    AS_IF([$ROOT_CXX $ROOT_CPPFLAGS conftest.cpp -o conftest $ROOT_LIBS >&AS_MESSAGE_LOG_FD 2>&1],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])
         root_obstacle="ROOT $root_version is too old, or does not suit $ROOT_CXX (see config.log and docs/root.md)"])
    rm -f conftest.cpp conftest])
# The first library of a name serves the whole process, so the program takes these from a ROOT that has its own. The
# system's OpenSSL, which HDF5 would bring, is too old for conda-forge's XRootD; the newer unpackers are faster.
for root_library in ssl crypto deflate zstd; do
    AS_IF([test -z "$root_obstacle" && test -f "$root_libdir/lib$root_library.so"],
        [root_own="$root_own,$root_libdir/lib$root_library.so"])
done
AS_IF([test -n "$root_own"], [ROOT_PROGRAM_FLAGS="-Wl,--push-state,--no-as-needed$root_own,--pop-state \
-Wl,--enable-new-dtags,--allow-shlib-undefined,-rpath,$root_libdir"])
AS_IF([test -n "$root_obstacle" && test -n "$with_root" && test "$with_root" != no],
    [AC_MSG_ERROR([--with-root: $root_obstacle])])
AS_IF([test -z "$root_obstacle"], [root_summary="; ROOT files with ROOT $root_version"],
    [root_summary="; no ROOT plugins: $root_obstacle"])
AC_SUBST([ROOT_CPPFLAGS])
AC_SUBST([ROOT_LIBS])
AC_SUBST([ROOT_PROGRAM_FLAGS])
AM_CONDITIONAL([ROOT], [test -z "$root_obstacle"])
])
