cmake_minimum_required(VERSION 3.20)
project(first_table CXX)

find_package(cowl REQUIRED)
add_executable(first_table first_table.cc)
target_link_libraries(first_table PRIVATE cowl::cowl)
