name: where-to-measure-next
channels:
  - conda-forge
dependencies:
  - python >=3.15,<3.16
  - pip
  - pip:
      - jupyterlab >=4.7,<5
      - ./{wheel}
