# Everything that builds, tests and lints Cowl. `./dev` installs it on first use.
channels:
  - conda-forge
dependencies:
  - libarrow=25.0.0
  - libarrow-compute=25.0.0
  - libparquet=25.0.0
  - libduckdb=1.5.1
  - libabseil=20260526.0
  - nlohmann_json=3.12.0
  - simdjson=4.6.11
  - cli11=2.7.2
  - xxhash=0.8.3
  - zlib=1.3
  - gxx_linux-64=14
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - clang-tools=22.1.0
  - clangxx=22.1
  - compiler-rt=22.1
  - gtest=1.17.0
  - gmock=1.17.0
  - python=3.12
  - pip
  - pyarrow=25.0.0
  - pytest=9.1
  - ruff=0.16.9
  - mypy=1.20
