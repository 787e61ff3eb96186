# Builds the example plugins against an installed calopipe:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(calopipe_examples C CXX)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(calopipe 0.3 REQUIRED)

calopipe_add_plugin(isolation isolation.c KERNELS)
calopipe_add_plugin(rescale rescale.c KERNELS)
calopipe_add_plugin(dense dense.c KERNELS NVCC_OPTIONS -lcublas)
calopipe_add_plugin(cone_jets cone_jets.cpp)
calopipe_add_plugin(text_input text_input.c)
calopipe_add_plugin(text_output text_output.c)
