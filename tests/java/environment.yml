# Java Hudi's runtime: the judge in the tests and the peer in the benchmarks. Cowl never needs it.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - openjdk=17
  - maven=3.9
  - pyspark=3.5.5
