# For find_package(cowl). The target cowl::cowl brings the Arrow and the C++ runtime that Cowl was
# built with, since its API is in their types.
if(TARGET cowl::cowl)
  return()
endif()
get_filename_component(_cowl_lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
file(GLOB _cowl_runtime "${_cowl_lib}/cowl/libarrow.so.*" "${_cowl_lib}/cowl/libarrow_compute.so.*"
  "${_cowl_lib}/cowl/libstdc++.so.*")
add_library(cowl::cowl SHARED IMPORTED)
set_target_properties(cowl::cowl PROPERTIES
  IMPORTED_LOCATION "${_cowl_lib}/libcowl.so"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_cowl_lib}/../include;${_cowl_lib}/cowl/include"
  INTERFACE_LINK_LIBRARIES "${_cowl_runtime}")
unset(_cowl_lib)
unset(_cowl_runtime)
