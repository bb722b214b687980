# SPDX-License-Identifier: MIT
# The GPU bundle: a folder that tests and measures pinpool on another machine,
# with one command and no network. It is laid out like the build tree, so that
# the tests find the library and the stand-in as they do there.

GPU_BUNDLE := $(BUILD)/gpu
DEEP_TESTS += test-gpu-rehearsal
.PHONY: gpu-bundle test-gpu test-gpu-rehearsal

gpu-bundle:
	$(Q)scripts/need $(BUILD_PACKAGES) $(TEST_PACKAGES) git
	+$(Q)$(REMAKE) -s $(GPU_TESTS) $(LOAD_WEIGHTS) $(LIB_STATIC)
	$(Q)rm -rf $(GPU_BUNDLE)
	$(Q)install -D -t $(GPU_BUNDLE) tests/gpu/run $(LOAD_WEIGHTS) $(LIB_STATIC) \
		$(LIB).$(SOVERSION) "$$($(CC) -print-file-name=libcmocka.so.0)"
	$(Q)install -D -t $(GPU_BUNDLE)/steps -m 644 tests/gpu/*.py examples/kv_cache.py
	$(Q)install -D -t $(GPU_BUNDLE)/tests/lib $(GPU_TESTS)
	$(Q)install -D -t $(GPU_BUNDLE)/tests/cuda $(STANDIN)
	$(Q)mkdir $(GPU_BUNDLE)/source $(GPU_BUNDLE)/python
	$(Q)cp -r include lib $(GPU_BUNDLE)/source
	$(Q)cp -r lib/python/pinpool $(GPU_BUNDLE)/python
	$(Q)cp -r tests/python $(GPU_BUNDLE)/tests
	$(Q)git describe --always --dirty --abbrev=40 --exclude='*' \
		>$(GPU_BUNDLE)/commit || echo unknown >$(GPU_BUNDLE)/commit

test-gpu: gpu-bundle
	$(Q)$(GPU_BUNDLE)/run --out $(BUILD)/gpu-results

test-gpu-rehearsal: export PINPOOL_TEST_TIMEOUT ?= 900
test-gpu-rehearsal: gpu-bundle
	$(Q)scripts/need jq
	+$(Q)$(REMAKE) -s python-cuda-torch
	$(call run_tests,tests/gpu/rehearse,)
