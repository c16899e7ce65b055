# The versions that Google Colab ships, from https://github.com/googlecolab/backend-info.
name: where-to-measure-next-colab
channels:
  - conda-forge
dependencies:
  - python >=3.13,<3.14
  - pip
  - pip:
      - numpy ==2.4.6
      - scipy ==1.16.3
      - matplotlib ==3.10.0
      - pandas ==2.2.3
      - openpyxl ==3.1.5
      - tqdm ==4.67.3
      - filelock ==4.2.4
      - pytest ==8.4.2
