# Builds the example plugins against an installed calopipe:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(calopipe_examples C CXX)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_SHARED_MODULE_PREFIX "")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(CALOPIPE REQUIRED calopipe)
pkg_get_variable(CALOPIPE_NVCCFLAGS calopipe nvccflags)
find_program(NVCC nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)

# NAME.so, and with the word KERNELS also NAME.cuda.so where nvcc exists.
function(add_calopipe_plugin name source)
    add_library(${name} MODULE ${source})
    target_include_directories(${name} PRIVATE ${CALOPIPE_INCLUDE_DIRS})
    target_compile_options(${name} PRIVATE ${CALOPIPE_CFLAGS_OTHER} -Wall -Werror=double-promotion)
    if(NVCC AND "KERNELS" IN_LIST ARGN)
        add_custom_command(OUTPUT ${name}.cuda.so DEPENDS ${source} VERBATIM
            COMMAND ${NVCC} -x cu -O3 ${CALOPIPE_NVCCFLAGS} -shared
                -Xcompiler=-fPIC,-fvisibility=hidden -o ${name}.cuda.so ${CMAKE_CURRENT_SOURCE_DIR}/${source})
        add_custom_target(${name}_cuda ALL DEPENDS ${name}.cuda.so)
    endif()
endfunction()

add_calopipe_plugin(isolation isolation.c KERNELS)
add_calopipe_plugin(rescale rescale.c KERNELS)
add_calopipe_plugin(cone_jets cone_jets.cpp)
