cmake_minimum_required(VERSION 3.20)
project(panogs_ros)

set(interface_dependencies builtin_interfaces diagnostic_msgs geometry_msgs sensor_msgs std_msgs)
foreach(package ament_cmake ament_cmake_python rosidl_default_generators ${interface_dependencies})
  find_package(${package} REQUIRED)
endforeach()

file(GLOB interfaces RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${interface_dependencies})

# rosidl has already installed a Python package of this name, so ament_python_install_package would clash.
ament_get_python_install_dir(python_install_dir)
install(DIRECTORY ${PROJECT_NAME} DESTINATION ${python_install_dir} PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/mapping_node scripts/player_node examples/go_to.py DESTINATION lib/${PROJECT_NAME})
# The YAML files of config/ are links to the presets, which lie in the package so that a wheel has them.
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE PATTERN *.yaml EXCLUDE)
install(DIRECTORY ${PROJECT_NAME}/presets/ DESTINATION share/${PROJECT_NAME}/config)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  # The tests need no plugin, and those of ROS and Ubuntu were written for a much older pytest than pip brings.
  ament_add_pytest_test(pytest test TIMEOUT 1800 WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    ENV PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
