# Each target makes what it needs first. The README gives the same steps as plain commands.

# A shell that has been set up for conda or mamba names the program in one of the two variables.
CONDA ?= $(shell for tool in micromamba mamba conda "$$MAMBA_EXE" "$$CONDA_EXE"; do \
	command -v "$$tool" && break; done)
# Quarto cannot run from a path with a space in it, so such a checkout keeps its environment apart.
ENV := $(if $(word 2,$(CURDIR)),$(HOME)/.cache/where-to-measure-next-$(firstword $(shell pwd | cksum)),$(CURDIR)/.conda)
# Unless told otherwise, conda holds a command's output back until the command ends.
RUN = "$(CONDA)" run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p "$(ENV)"
CHAPTER ?=
# The arrays are small, and more threads only fight over the cores.
export OPENBLAS_NUM_THREADS ?= 1
# Studies of coverage over many seeds take most of the time, and are left to `make test`.
QUICK = not (test_expected or test_nonlinear_designs or hold_the_truth)
BENCH ?= information filling nist misfit adaptive searching interfaces reading

.PHONY: book course test package-tests quick lint notebooks preview bench meshes env prepare conda clean

book: prepare
	$(RUN) quarto render
	$(RUN) python site/finish.py

course: book
	$(RUN) python site/instructor.py

# The build runs the chapters on one core, so the package's tests take the other.
test: lint .conda-browser/ready .conda-colab/ready .conda-meshes/ready
	$(MAKE) -j 2 course package-tests
	$(RUN) pytest -n 2 tests/site notebooks

package-tests: env .conda-meshes/ready
	$(RUN) pytest --ignore tests/site tests figures_lib

quick: lint
	$(RUN) pytest -n 2 --ignore tests/site --ignore tests/course -m "not slow" -k "$(QUICK)" tests figures_lib

lint: env
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

notebooks: env
	$(RUN) python site/export.py $(wildcard chapters/$(CHAPTER)*.qmd)

preview: prepare
	$(RUN) quarto preview $(firstword $(wildcard chapters/$(CHAPTER)*.qmd))

bench: $(if $(filter reading,$(BENCH)),book .conda-browser/ready,env) $(if $(filter information filling,$(BENCH)),.peers/ready)
	for name in $(BENCH); do \
		$(RUN) python benchmarks/$$name.py .peers/bin/python || exit; done

meshes: .conda-meshes/ready
	"$(ENV)-meshes/bin/python" meshes/make_meshes.py

prepare: env
	$(RUN) python site/prepare.py

env: conda .conda/ready

.conda/ready: environment.yml | conda
	rm -rf "$(ENV)"
	"$(CONDA)" env create --yes -p "$(ENV)" -f environment.yml
	mkdir -p .conda && touch $@

.conda-%/ready: tests/environments/%.yml | conda
	rm -rf "$(ENV)-$*"
	"$(CONDA)" env create --yes -p "$(ENV)-$*" -f $<
	mkdir -p $(@D) && touch $@

.peers/ready: benchmarks/peers.yml | conda
	rm -rf .peers
	"$(CONDA)" env create --yes -p "$(CURDIR)/.peers" -f benchmarks/peers.yml
	@# Its search needs none of the desktop and cloud libraries that it asks for.
	.peers/bin/python -m pip install --no-deps ccsi-foqus==3.27.0
	touch $@

conda:
	@test -n "$(CONDA)" || { \
		echo "This needs micromamba, mamba or conda, and none is on the PATH."; \
		echo "Install Miniforge (https://github.com/conda-forge/miniforge), open a new terminal,"; \
		echo "and run make again. Or name the program: make CONDA=/path/to/micromamba"; exit 1; }

clean:
	rm -rf _book _course _freeze .quarto downloads site/_*.md site/assets site/node_modules
