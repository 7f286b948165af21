# The loader's tests: tiny BPF fixtures, a probe for live kernels, and the comparison with libbpf.
FIXTURE_NAMES := $(patsubst tests/loader/fixtures/%.bpf.c,%,$(wildcard tests/loader/fixtures/*.bpf.c))
FIXTURES := $(foreach f,$(FIXTURE_NAMES),$(BUILD)/fixtures/$(f).418.o $(BUILD)/fixtures/$(f).510.o)
# Its atomic exchange does not even compile for the older instruction set.
FIXTURES := $(filter-out %/modern.418.o,$(FIXTURES))
PROBE_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/loader/probe*.c))
TEST_PROGRAMS += $(FIXTURES) $(BUILD)/loader-probe $(BUILD)/loader-compare $(BUILD)/btf-tool

$(BUILD)/fixtures/%.418.o: tests/loader/fixtures/%.bpf.c Makefile
	$(call compile_bpf,418)
$(BUILD)/fixtures/%.510.o: tests/loader/fixtures/%.bpf.c Makefile
	$(call compile_bpf,510)

$(BUILD)/loader-probe: $(PROBE_OBJECTS) $(OBJECTS) $(EMBEDDED)
	$(MUSL_CC) $(MUSL_LDFLAGS) -s -o $@ $^

# libbpf needs glibc, so the loader is compiled again.
$(BUILD)/loader-compare: $(BUILD)/sanitized/tests/loader/compare.o \
		$(LOADER_OBJECTS:$(BUILD)/obj/%=$(BUILD)/sanitized/%)
	$(CLANG) $(SANITIZE) -o $@ $^ -lbpf

$(BUILD)/unit/relocate_test: $(BUILD)/sanitized/btf/reduce.o
$(BUILD)/unit/packed_test: $(BUILD)/sanitized/btf/pack.o
$(BUILD)/unit/relocate_test $(BUILD)/unit/packed_test: UNIT_LIBS = $(BUILD)/sanitized/all.a
$(patsubst %,$(BUILD)/unit/%_test,object packed relocate): | $(FIXTURES)

-include $(FIXTURES:.o=.d) $(PROBE_OBJECTS:.o=.d) $(BUILD)/sanitized/tests/loader/compare.d \
	$(BUILD)/sanitized/btf/reduce.d $(BUILD)/sanitized/btf/pack.d
