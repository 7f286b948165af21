# The programs that offcpu's tests profile. They link glibc, whose unwind tables are the real thing.
GLIBC_CC ?= $(CLANG)
PLANTED_FLAGS := -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fno-optimize-sibling-calls -pthread
TEST_PROGRAMS += $(BUILD)/planted $(BUILD)/planted-fp $(BUILD)/tenant

$(BUILD)/planted: tests/offcpu/planted.c
	$(GLIBC_CC) $(PLANTED_FLAGS) -static -fomit-frame-pointer -o $@ $<
$(BUILD)/planted-fp: tests/offcpu/planted.c
	$(GLIBC_CC) $(PLANTED_FLAGS) -static -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -o $@ $<
$(BUILD)/tenant: tests/offcpu/tenant.c
	$(GLIBC_CC) $(PLANTED_FLAGS) -fomit-frame-pointer -Wl,--build-id -o $@ $<

.PHONY: offcpu-services
offcpu-services: harness
	@sh tests/install.sh tests/offcpu/services/packages.txt
	@SUITE=offcpu/services $(PYTHON) tests/run.py $(or $(ONLY),offcpu.services)

BENCHES += bench-offcpu
.PHONY: bench-offcpu
bench-offcpu: harness $(BUILD)/bench-tool
	@sh tests/install.sh tests/bench/packages.txt
	@$(PYTHON) tests/bench/offcpu.py
