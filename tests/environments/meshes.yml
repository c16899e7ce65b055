# For `make meshes` and its test. conda-forge's gmsh has no build for Python 3.15, and PyPI's needs
# OpenGL libraries from the system.
name: where-to-measure-next-meshes
channels:
  - conda-forge
dependencies:
  - python-gmsh >=4.15.2,<4.16
  - pip
  - pip:
      - scikit-fem >=13.1,<14
