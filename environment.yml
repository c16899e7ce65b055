# What builds the book and tests the package. Readers need only site/reader-environment.yml.
# The browser and Colab tests have their own environments, in tests/environments/.
name: where-to-measure-next-dev
channels:
  - conda-forge
dependencies:
  - python >=3.15,<3.16
  - nodejs >=26,<27
  - quarto >=1.9.38,<1.10
  - pip >=26
  # Libraries come from PyPI, because conda-forge lacks Python 3.15 builds of several.
  - pip:
      # The package
      - numpy >=2.6,<2.7
      - scipy >=1.18.1,<1.19
      - matplotlib >=3.11.2,<3.12
      - scikit-fem >=13.1,<14
      - tqdm >=4.70,<5
      - pandas >=3.1,<4
      - openpyxl >=3.1.5,<4
      - ftfy >=6.3,<7
      - filelock >=4.7,<5
      - --editable .
      # The book
      - ipykernel >=7.4,<8
      - nbclient >=0.11,<0.12
      - nbformat >=5.11,<6
      - pyyaml >=6.0.5,<7
      - build >=1.6,<2
      - setuptools >=84
      - quartodoc >=0.11.1,<0.12
      - griffe >=1.15,<2  # quartodoc 0.11 fails with griffe 2
      # The course
      - nbgrader >=0.9.6,<0.10
      # The checks
      - pytest >=9.2,<10
      - pytest-xdist >=3.9,<4
      - nbval >=0.11,<0.12
      - distributed >=2027.1,<2028
      - mpmath >=1.4,<2
      - polars >=2.2,<3
      - pypdf >=7.5,<8
      - selenium >=4.50,<5
      - ruff >=0.17.9,<0.18
      - mypy >=2.5,<2.6
      - types-pyyaml >=6.0.12,<7
      - types-tqdm >=4.70,<5
