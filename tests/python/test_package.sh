#!/bin/bash
# SPDX-License-Identifier: MIT
# run: native
# The Python tests that need nothing but pytest.
exec "$(dirname "$0")/run-pytest" /usr/bin/python3 core
