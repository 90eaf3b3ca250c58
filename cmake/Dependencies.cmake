# Outside libraries, each as a target gr::NAME.

option(GPUREDUCE_STATIC_DEPS "Link outside libraries statically, for hosts that lack them" OFF)

find_package(Threads REQUIRED)

function(gpureduce_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;PACKAGE" "SHARED;STATIC")
  if(GPUREDUCE_STATIC_DEPS AND arg_STATIC)
    set(arg_SHARED ${arg_STATIC})
  elseif(SKBUILD)
    # A wheel may go to a host that lacks these, but not every distribution has their archives.
    list(PREPEND arg_SHARED ${arg_STATIC})
  endif()
  find_path(GPUREDUCE_${name}_INCLUDE ${arg_HEADER})
  find_library(GPUREDUCE_${name}_LIBRARY NAMES ${arg_SHARED})
  if(NOT GPUREDUCE_${name}_INCLUDE OR NOT GPUREDUCE_${name}_LIBRARY)
    message(FATAL_ERROR "${name} was not found; on Debian or Ubuntu, install ${arg_PACKAGE}")
  endif()
  add_library(gr::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(gr::${name} PROPERTIES
    IMPORTED_LOCATION "${GPUREDUCE_${name}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${GPUREDUCE_${name}_INCLUDE}")
endfunction()

gpureduce_dependency(msgpack HEADER msgpack.h PACKAGE libmsgpack-dev
                     SHARED msgpack-c msgpackc STATIC libmsgpack-c.a libmsgpackc.a)
if(GPUREDUCE_PROGRAMS)
  gpureduce_dependency(uv HEADER uv.h PACKAGE libuv1-dev SHARED uv STATIC libuv_a.a libuv.a)
  gpureduce_dependency(jansson HEADER jansson.h PACKAGE libjansson-dev
                       SHARED jansson STATIC libjansson.a)
  gpureduce_dependency(xxhash HEADER xxhash.h PACKAGE libxxhash-dev SHARED xxhash STATIC libxxhash.a)
  gpureduce_dependency(zlib HEADER zlib.h PACKAGE zlib1g-dev SHARED z STATIC libz.a)
  gpureduce_dependency(systemd HEADER systemd/sd-daemon.h PACKAGE libsystemd-dev SHARED systemd)
endif()
if(GPUREDUCE_TESTS)
  gpureduce_dependency(cmocka HEADER cmocka.h PACKAGE libcmocka-dev SHARED cmocka)
endif()
