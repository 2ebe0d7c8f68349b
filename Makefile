# A thin front for CMake. Each target first installs the Debian or Ubuntu packages that it lacks.
#
#   make          builds everything into build/; the command is build/tercel
#   make demo     detects objects in a bundled picture, and times that
#   make wheel    builds a self-contained manylinux wheel into build/dist
#   make test     builds, then runs the C and the Python tests
#   make lint     checks formatting and GCC 11, and runs clang-tidy, ruff and mypy
#   make test-sanitized   runs the C tests with assertions, and a quick fuzz, under ASan and UBSan
#   make test-threads     runs eight threads on one model under ThreadSanitizer
#   make fuzz             runs each libFuzzer target for FUZZ_SECONDS (60)
#   make test-exporters   installs PyTorch and TensorFlow, then checks the files that they export
#   make test-onnx-1.16   runs the backend tests of that older release of ONNX
#   make test-install     builds and tries Tercel through FetchContent, a wheel, and pip from git
#   make test-wheel       tries that wheel in a new Debian root that has only Python; needs root
#   make test-triton      installs NVIDIA's Triton server, then tries the backend in it
#   make test-kserve      installs KServe's server, then tries the runtime in it
#   make aarch64          cross-builds for 64-bit Arm into build/aarch64, without CUDA
#   make test-aarch64     tests that under qemu as three processors; test-aarch64-short takes less time
#   make lint-aarch64     runs clang-tidy on the code that only Arm compiles
#   make wheel-aarch64    cross-builds the wheel for Arm, Jetson included, into build/aarch64/dist
#   make cuda12           builds with CUDA 12.2 into build/cuda12; micromamba fetches that toolkit
#   make test-cuda12      runs the simulated GPU's suites in that build
#   make record-abi       records the headers' binary interface, which `make test` then holds them to
#   make scoreboard       writes build/scoreboard.{json,html} and the table in docs/operators.md
#   make clean    removes build/
#
# CMAKE_FLAGS, CTEST_FLAGS and PYTEST_FLAGS are passed on:  make CMAKE_FLAGS=-DTERCEL_CUDA=OFF

BUILD ?= build
PYTHON ?= python3
FUZZ_SECONDS ?= 60
CTEST := ctest --output-on-failure --parallel 2
VENV := $(BUILD)/venv
ARM := $(BUILD)/aarch64
CUDA12 := $(abspath $(BUILD))/cuda12-toolkit
CUDA12_FLAGS := -DCUDAToolkit_ROOT=$(CUDA12)/targets/x86_64-linux -DCMAKE_CUDA_COMPILER=$(CUDA12)/bin/nvcc
# A wheel gets the backend for CUDA 12 where that toolkit can be fetched.
WHEEL_CUDA12 ?= $(shell command -v micromamba)
DEMO := examples/demo/detector.onnx examples/demo/scene.png

.PHONY: aarch64 aarch64-configure aarch64-packages test-aarch64 test-aarch64-short wheel-aarch64
.PHONY: lint-aarch64 aarch64-cuda12 aarch64-cuda13 cuda12 cuda12-backend cuda12-configure test-cuda12
.PHONY: all demo wheel test-wheel test lint test-sanitized test-threads fuzz test-exporters test-onnx-1.16 test-install test-triton test-kserve record-abi scoreboard clean configure test-packages wheel-packages
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD)

demo: configure
	cmake --build $(BUILD) --target tercel_command
	$(BUILD)/tercel detect $(DEMO) --draw $(BUILD)/demo.png
	$(BUILD)/tercel bench --detect $(DEMO) --duration 1

wheel: wheel-packages $(BUILD)/wheel-venv/requirements.txt $(BUILD)/wheel-libraries/share/doc/ffmpeg/copyright \
       $(if $(WHEEL_CUDA12),cuda12-backend)
	$(BUILD)/wheel-venv/bin/python scripts/build_wheel.py $(BUILD) --backends $(if $(WHEEL_CUDA12),$(BUILD)/cuda12)

$(BUILD)/wheel-libraries/share/doc/ffmpeg/copyright: scripts/build-wheel-libraries
	$< $(BUILD)/wheel-libraries

test: test-packages all $(VENV)/requirements.txt
	cd $(BUILD) && $(CTEST) $(CTEST_FLAGS)
	TERCEL_COMMAND="$(abspath $(BUILD))/tercel" $(VENV)/bin/python -m pytest tests \
	    --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

lint: test-packages all $(VENV)/requirements.txt
	@scripts/install-packages scripts/lint-packages.txt
	scripts/lint $(BUILD) $(VENV)/bin

# Sanitized kernels are slow to compile, so those that this machine cannot run are left out.
test-sanitized: test-packages $(VENV)/requirements.txt
	$(MAKE) all BUILD=$(BUILD)/sanitized CMAKE_FLAGS="-DCMAKE_BUILD_TYPE=Debug -DTERCEL_SANITIZE=ON \
	    -DTERCEL_AVX512=$$(grep -qw avx512bw /proc/cpuinfo && echo ON || echo OFF) $(CMAKE_FLAGS)"
	cd $(BUILD)/sanitized && $(CTEST) $(CTEST_FLAGS)
	$(VENV)/bin/python -m tests.fuzz.run $(BUILD)/sanitized

HOST_ONLY := -DCMAKE_BUILD_TYPE=Debug -DTERCEL_CUDA=OFF -DTERCEL_AVX512=OFF

test-threads: test-packages
	$(MAKE) configure BUILD=$(BUILD)/threads \
	    CMAKE_FLAGS="$(HOST_ONLY) -DTERCEL_SANITIZE_THREADS=ON $(CMAKE_FLAGS)"
	cmake --build $(BUILD)/threads --target test_threads
	TSAN_OPTIONS=halt_on_error=1 $(BUILD)/threads/tests/threads

fuzz: test-packages all $(VENV)/requirements.txt
	@scripts/install-packages scripts/fuzz-packages.txt
	$(MAKE) configure BUILD=$(BUILD)/fuzz \
	    CMAKE_FLAGS="$(HOST_ONLY) -DCMAKE_C_COMPILER=clang -DTERCEL_SANITIZE=ON -DTERCEL_FUZZ=ON"
	cmake --build $(BUILD)/fuzz --target fuzz_targets
	$(VENV)/bin/python -m tests.fuzz.run $(BUILD)/fuzz --tests $(BUILD) --seconds $(FUZZ_SECONDS) $(FUZZ_FLAGS)

test-exporters: test-packages all $(BUILD)/exporters-venv/requirements-makers.txt
	TERCEL_COMMAND="$(abspath $(BUILD))/tercel" TERCEL_EXPORTS="$(abspath $(BUILD))/exports" \
	    $(BUILD)/exporters-venv/bin/python -m pytest tests/exporters $(PYTEST_FLAGS)

test-onnx-1.16: test-packages all $(BUILD)/onnx-1.16-venv/requirements.txt
	TERCEL_COMMAND="$(abspath $(BUILD))/tercel" \
	    $(BUILD)/onnx-1.16-venv/bin/python -m bench.scoreboard.check

test-install: test-packages $(VENV)/requirements.txt
	$(VENV)/bin/python -m pytest tests/install/from_source.py $(PYTEST_FLAGS)

test-wheel: wheel $(VENV)/requirements.txt
	TERCEL_DIST="$(abspath $(BUILD))/dist" $(VENV)/bin/python -m pytest tests/install/bare_root.py $(PYTEST_FLAGS)

test-triton: test-packages all $(BUILD)/triton-venv/requirements.txt
	TERCEL_COMMAND="$(abspath $(BUILD))/tercel" \
	    $(BUILD)/triton-venv/bin/python -m pytest tests/serving/through_triton.py $(PYTEST_FLAGS)

test-kserve: test-packages all $(BUILD)/kserve-venv/requirements.txt
	TERCEL_LIBRARY="$(abspath $(BUILD))/libtercel.so" PYTHONPATH=python \
	    $(BUILD)/kserve-venv/bin/python -m pytest tests/serving/through_kserve.py $(PYTEST_FLAGS)

ARM_TESTS := TERCEL_ARM_BUILD="$(abspath $(ARM))" $(VENV)/bin/python -m pytest tests/arm/under_qemu.py --numprocesses 2

aarch64: aarch64-configure
	cmake --build $(ARM)

test-aarch64: aarch64 test-packages $(VENV)/requirements.txt
	$(ARM_TESTS) $(PYTEST_FLAGS)

test-aarch64-short: aarch64-configure test-packages $(VENV)/requirements.txt
	cmake --build $(ARM) --target tercel_command test_engine test_operators
	$(ARM_TESTS) -m "not slow" $(PYTEST_FLAGS)

# The files with code for Arm alone. Between them they include every header that has some.
lint-aarch64: aarch64-configure $(VENV)/requirements.txt
	@scripts/install-packages scripts/lint-packages.txt
	$(VENV)/bin/python scripts/tidy.py $(ARM) $$(git grep -lE 'TC_NEON|__aarch64__|/neon/' -- 'engine/*.c')

aarch64-configure: aarch64-packages $(ARM)/packages/unpacked
	$(MAKE) configure BUILD=$(ARM) \
	    CMAKE_FLAGS="--toolchain $(CURDIR)/cmake/aarch64.cmake -DTERCEL_CUDA=OFF -DTERCEL_TESTS=ON $(CMAKE_FLAGS)"

wheel-aarch64: aarch64-packages wheel-packages $(BUILD)/wheel-venv/requirements.txt \
               $(ARM)/wheel-libraries/share/doc/ffmpeg/copyright \
               $(if $(WHEEL_CUDA12),aarch64-cuda12) $(if $(shell command -v nvcc),aarch64-cuda13)
	$(BUILD)/wheel-venv/bin/python scripts/build_wheel.py $(ARM) --arm --backends $(ARM)/cuda12 $(ARM)/cuda13

$(ARM)/wheel-libraries/share/doc/ffmpeg/copyright: scripts/build-wheel-libraries $(ARM)/packages/unpacked
	$< $(ARM)/wheel-libraries $(ARM)/packages

# This machine's nvcc and headers serve, with the runtime in NVIDIA's wheel for Arm: build, runtime, flags.
define arm_backend
	cmake -S . -B $(ARM)/$1 -G Ninja --log-level=NOTICE --toolchain $(CURDIR)/cmake/aarch64.cmake $3 \
	    -DTERCEL_PACKAGES=$(abspath $(ARM))/packages -DTERCEL_TESTS=OFF -DTERCEL_EXAMPLES=OFF \
	    -DCMAKE_CUDA_FLAGS="--target-directory=x86_64-linux --cudadevrt=none -L$(abspath $(ARM))/cudart/nvidia/$2/lib" $(CMAKE_FLAGS)
	cmake --build $(ARM)/$1 --target tercel_cuda
endef

aarch64-cuda12: export CUDNN_ROOT = $(CUDA12)
aarch64-cuda12: $(CUDA12)/packages.txt $(ARM)/packages/unpacked $(ARM)/cudart/requirements.txt
	$(call arm_backend,cuda12,cuda_runtime,$(CUDA12_FLAGS))

aarch64-cuda13: $(ARM)/packages/unpacked $(ARM)/cudart/requirements.txt
	$(call arm_backend,cuda13,cu13,)

$(ARM)/cudart/requirements.txt: scripts/aarch64-cudart.txt $(BUILD)/wheel-venv/requirements.txt
	$(BUILD)/wheel-venv/bin/python -m pip install --quiet --disable-pip-version-check --upgrade --no-deps \
	    --platform manylinux2014_aarch64 --target $(@D) --requirement $<
	ln -sf libcudart.so.12 $(@D)/nvidia/cuda_runtime/lib/libcudart.so
	cp $< $@

aarch64-packages:
	@scripts/install-packages scripts/packages.txt scripts/aarch64-packages.txt

$(ARM)/packages/unpacked: scripts/packages.txt scripts/test-packages.txt scripts/wheel-packages.txt
	scripts/unpack-packages arm64 $(@D) $^
	touch $@

cuda12: cuda12-configure
	cmake --build $(BUILD)/cuda12

cuda12-backend: cuda12-configure
	cmake --build $(BUILD)/cuda12 --target tercel_cuda

cuda12-configure: $(CUDA12)/packages.txt
	CUDNN_ROOT=$(CUDA12) $(MAKE) configure BUILD=$(BUILD)/cuda12 CMAKE_FLAGS="$(CUDA12_FLAGS) $(CMAKE_FLAGS)"

test-cuda12: test-packages cuda12 $(VENV)/requirements.txt
	test -f $(BUILD)/cuda12/libtercel_cuda12.so
	cd $(BUILD)/cuda12 && $(CTEST) --no-tests=error --tests-regex 'gpu_sim|simulated' $(CTEST_FLAGS)
	TERCEL_COMMAND="$(abspath $(BUILD))/cuda12/tercel" $(VENV)/bin/python -m pytest tests/cuda \
	    --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

$(CUDA12)/packages.txt: scripts/cuda12-packages.txt
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge --file $<
	cp $< $@

record-abi: test-packages $(VENV)/requirements.txt
	$(VENV)/bin/python -m tests.install.abi

scoreboard: test-packages all $(VENV)/requirements.txt
	TERCEL_COMMAND="$(abspath $(BUILD))/tercel" $(VENV)/bin/python -m bench.scoreboard $(BUILD)

clean:
	rm -rf $(BUILD)

# The tests are built wherever Criterion is installed, so that switching targets rebuilds nothing.
configure:
	@scripts/install-packages scripts/packages.txt
	@ccache=$$(command -v ccache); \
	cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE -DCMAKE_BUILD_TYPE=Release \
	    -DTERCEL_TESTS=$$(pkg-config --exists criterion && echo ON || echo OFF) \
	    -DCMAKE_C_COMPILER_LAUNCHER="$$ccache" -DCMAKE_CXX_COMPILER_LAUNCHER="$$ccache" \
	    -DCMAKE_CUDA_COMPILER_LAUNCHER="$$ccache" --no-warn-unused-cli $(CMAKE_FLAGS)

test-packages:
	@scripts/install-packages scripts/packages.txt scripts/test-packages.txt

wheel-packages:
	@scripts/install-packages scripts/packages.txt scripts/wheel-packages.txt

$(VENV)/requirements.txt: tests/requirements.txt
$(BUILD)/wheel-venv/requirements.txt: scripts/wheel-requirements.txt
$(BUILD)/exporters-venv/requirements.txt: tests/exporters/requirements.txt
$(BUILD)/onnx-1.16-venv/requirements.txt: tests/conformance/requirements-1.16.txt
$(BUILD)/triton-venv/requirements.txt: tests/serving/requirements-triton.txt
$(BUILD)/kserve-venv/requirements.txt: tests/serving/requirements-kserve.txt
$(addsuffix /requirements.txt,$(VENV) $(addprefix $(BUILD)/,exporters-venv onnx-1.16-venv triton-venv kserve-venv wheel-venv)):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@

# yolox has no wheel, and its build imports PyTorch.
$(BUILD)/exporters-venv/requirements-makers.txt: tests/exporters/requirements-makers.txt $(BUILD)/exporters-venv/requirements.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --requirement $<
	cp $< $@
