# Separate from environment.yml, because conda-forge has no Firefox for Linux on Arm.
name: where-to-measure-next-browser
channels:
  - conda-forge
dependencies:
  - firefox >=157
  - geckodriver >=0.37.1
  - gtk3 >=3.24,<4  # Firefox needs it, and its package does not say so
