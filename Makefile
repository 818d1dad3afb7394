# The front door; CMake does the building.

BUILD ?= build
WERROR ?= 0

configure = cmake -S . -B $(@D) -G Ninja --log-level=WARNING -DSONDE_WERROR=$(WERROR)

.PHONY: all asan unit clean

all: $(BUILD)/build.ninja
	@cmake --build $(BUILD)

$(BUILD)/build.ninja:
	@$(configure)

$(BUILD)/asan/build.ninja:
	@$(configure) -DSONDE_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-O1 -g'

asan: $(BUILD)/asan/build.ninja
	@cmake --build $(BUILD)/asan

unit: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target $(if $(ONLY),test_$(ONLY),unit-tests)
	@ctest --test-dir $(BUILD) --output-on-failure $(if $(ONLY),-R '^test_$(ONLY)$$')

clean:
	rm -rf $(BUILD)
