# The target cowl_python leaves an importable package in this build folder.
find_path(NANOBIND_DIR src/nb_combined.cpp PATH_SUFFIXES lib/python3.12/site-packages/nanobind)
find_path(PYTHON_HEADERS Python.h PATH_SUFFIXES python3.12)
if(NOT NANOBIND_DIR OR NOT PYTHON_HEADERS)
  return()
endif()
set(COWL_OLDER_PYTHONS "" CACHE STRING "The header folders of Pythons before the stable ABI's 3.12")
set(package ${CMAKE_CURRENT_BINARY_DIR}/cowl)

function(cowl_extension target headers suffix)
  file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
  set_source_files_properties(${NANOBIND_DIR}/src/nb_combined.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -w)
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${sources} ${NANOBIND_DIR}/src/nb_combined.cpp)
  target_include_directories(${target} PRIVATE .)
  target_include_directories(${target} SYSTEM PRIVATE ${headers} ${NANOBIND_DIR}/include
    ${NANOBIND_DIR}/ext/robin_map/include)
  target_compile_definitions(${target} PRIVATE COWL_VERSION="${PROJECT_VERSION}" NB_DOMAIN=cowl ${ARGN})
  target_compile_options(${target} PRIVATE -O1 -fvisibility=hidden -fno-strict-aliasing)
  target_link_libraries(${target} PRIVATE cowl_shared)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .${suffix}.so
    LIBRARY_OUTPUT_DIRECTORY ${package})
endfunction()

cowl_extension(cowl_python ${PYTHON_HEADERS} abi3 Py_LIMITED_API=0x030C0000)
add_custom_target(cowl_python_modules DEPENDS cowl_python) # All that a wheel has.
foreach(headers IN LISTS COWL_OLDER_PYTHONS)
  string(REGEX MATCH "[0-9]+$" minor ${headers})
  cowl_extension(cowl_python3${minor} ${headers} cpython-3${minor}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  add_dependencies(cowl_python_modules cowl_python3${minor})
endforeach()

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cowl cowl/*)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cowl/${module} ${package}/${module} SYMBOLIC)
endforeach()
