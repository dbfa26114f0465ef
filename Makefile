# Each command makes its own virtual environment. PYTHON must be 3.11 or newer.
PYTHON ?= python3
# Scaper compiles against libsox. Without that, its tests skip.
SYNTH = $(shell $(CXX) -E -include sox.h -x c++ /dev/null >/dev/null 2>&1 && echo synth,)

.PHONY: demo test lint

demo: .venv-demo/.installed
	.venv-demo/bin/desed-plugins demo $(ARGS)

test: .venv/.installed
	OMP_NUM_THREADS=1 .venv/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/.installed: TARGET = .
.venv/.installed: TARGET = .[hosts,download,$(SYNTH)dev]
%/.installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable "$(TARGET)"
	touch $@
