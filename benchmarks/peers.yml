# The tools that we compare with, kept apart from the book's own environment.
# PyApprox 2.0 needs an older NumPy, which has no build for Python 3.15.
name: where-to-measure-next-peers
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.12
  - pandas >=2.2,<3
  - pip
  - pip:
      - pyapprox[fem,numba] >=2.0,<2.1
      - pyapprox-benchmarks >=2.0,<2.1
      - torch >=2.13,<2.14
