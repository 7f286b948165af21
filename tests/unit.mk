# Unit tests: `make build/unit/NAME_test` builds one. Other files in tests/unit are shared helpers.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The fuzzers link the same objects, so that the tree is compiled for both at once.
$(SOURCES:%.c=$(BUILD)/sanitized/%.o): GUIDED := -fsanitize=fuzzer-no-link
# `make cross` builds the sources with clang, which warns of more than gcc does.
$(SOURCES:%.c=$(BUILD)/sanitized/%.o): STRICT := $(WARNINGS)
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
UNIT_HELPERS := $(filter-out %_test.c,$(wildcard tests/unit/*.c))
SANITIZED := $(patsubst %.c,$(BUILD)/sanitized/%.o,$(SOURCES) $(UNIT_HELPERS))

$(BUILD)/sanitized/%.o: %.c Makefile tests/unit.mk
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -Wall $(STRICT) $(SANITIZE) $(GUIDED) -DCHECKS_INVARIANTS=1 \
		-DBUILD_DIR='"$(BUILD)"' -MMD -MP -c -o $@ $<

$(BUILD)/sanitized/all.a: $(SANITIZED) $(EMBEDDED)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/all.a
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -o $@ $^ -lm $(UNIT_LIBS)

-include $(SANITIZED:.o=.d) $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/sanitized/tests/%.d)
