# SPDX-License-Identifier: MIT
# The Python package, as its tests use it: in $(BUILD)/python, with an extension
# for each interpreter. Users install it with pip.

SYSTEM_PYTHON := /usr/bin/python3
# An interpreter with PyTorch. The first use installs one into the cache.
TORCH_PYTHON := tests/python/with-torch

python_include = $$($1 -c 'import sysconfig as s; print(s.get_path("include"))')
python_suffix = $$($1 -c 'import sysconfig as s; print(s.get_config_var("EXT_SUFFIX"))')
# Lint compiles the extension as the wheel does, against the limited API.
PYTHON_CPPFLAGS = -DPy_LIMITED_API=0x030B0000 \
	-isystem $(call python_include,$(SYSTEM_PYTHON))

PYTHON_PACKAGE := $(patsubst lib/%,$(BUILD)/%, \
	$(wildcard lib/python/pinpool/*.py lib/python/pinpool/*/*.py))

$(BUILD)/python/%.py: lib/python/%.py
	$(Q)install -D -m 644 $< $@

$(BUILD)/python/system.stamp: INTERPRETER := $(SYSTEM_PYTHON)
$(BUILD)/python/torch.stamp: INTERPRETER := $(TORCH_PYTHON)
$(BUILD)/python/%.stamp: $(wildcard lib/python/ext/*) $(LIB_OBJECTS) | $(PYTHON_PACKAGE)
	$(call show,CC) include=$(call python_include,$(INTERPRETER)) && \
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -isystem "$$include" \
		-shared -Wl,-z,nodelete,--version-script,$(filter %.map,$^) \
		-o $(@D)/pinpool/_core$(call python_suffix,$(INTERPRETER)) \
		$(filter %.c %.o,$^) $(LIB_LDLIBS)
	$(Q)touch $@

# The CUDA runtime that lets PyTorch's CUDA build run on the stand-in driver. Its
# calls have NVIDIA's parameters, whether it needs them or not.
STANDIN_RUNTIME := $(BUILD)/tests/cuda/libstandin_runtime.so
$(BUILD)/obj/tests/cuda/torch/%.o: ALL_CFLAGS += -Wno-unused-parameter
$(STANDIN_RUNTIME): $(call objects,$(wildcard tests/cuda/torch/*.c)) $(STANDIN)
	$(link_libcuda) $^ -ldl

TEST_PACKAGES += python3-dev python3-pytest
TEST_DEPS += $(BUILD)/python/system.stamp $(PYTHON_PACKAGE)
DEEP_TESTS += test-python
SLOW_TESTS += test-torch-newest
LINT_STEPS += lint-python

.PHONY: python-torch python-cuda-torch test-python test-torch-newest \
	test-torch-versions lint-python bench-dataloader bench-handover \
	bench-first-load bench-loads

python-torch: $(BUILD)/python/torch.stamp $(PYTHON_PACKAGE)
python-cuda-torch: python-torch $(STANDIN_RUNTIME)

test-python: export PINPOOL_TEST_TIMEOUT ?= 900
test-python:
	$(Q)scripts/need $(BUILD_PACKAGES) git
	+$(Q)$(REMAKE) -s python-torch
	$(call run_tests,tests/python/everything,tests/python/everything)

# One release for each entry of HOOK_SLOTS in torch/_cuda.py. The GPU bundle's
# rehearsal runs the same tests on the oldest, so test-slow adds the newest.
HOOKED_TORCHES := 2.11.0 2.12.0 2.13.0 2.14.1 2.15.0 2.16.0
test-torch-newest: export TORCH_VERSIONS := $(lastword $(HOOKED_TORCHES))
test-torch-versions: export TORCH_VERSIONS ?= $(HOOKED_TORCHES)
test-torch-newest test-torch-versions: export PINPOOL_TEST_TIMEOUT ?= 2400
test-torch-newest test-torch-versions:
	$(Q)scripts/need $(BUILD_PACKAGES)
	+$(Q)$(REMAKE) -s python-cuda-torch
	$(call run_tests,tests/python/cuda-versions,)

lint-python:
	$(Q)$(TORCH_PYTHON) -m mypy --cache-dir $(BUILD)/mypy --no-error-summary

# These print nothing but their rows.
bench-dataloader bench-first-load bench-handover:
	+$(Q)$(REMAKE) -s python-torch >&2
	$(Q)tests/integrations/with-program bench tools/bench/$(subst -,_,$(@:bench-%=%)).py

bench-loads:
	+$(Q)$(REMAKE) -s $(BUILD)/python/system.stamp >&2
	$(Q)PYTHONPATH=$(PINPOOL_BUILD)/python $(SYSTEM_PYTHON) tools/bench/many_loads.py
