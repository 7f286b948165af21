# What the binary embeds for the loader: packed BPF objects, and types for kernels that ship none.
# `make EMBED_BTF=DIRECTORY` reduces each RELEASE.btf there; docs/kernels.md has an example.
BTF_FILES := $(if $(EMBED_BTF),$(sort $(wildcard $(EMBED_BTF)/*.btf)))
ifneq ($(EMBED_BTF),)
ifeq ($(BTF_FILES),)
$(error EMBED_BTF=$(EMBED_BTF) is not a directory that holds RELEASE.btf files)
endif
endif
REDUCED_BTF := $(patsubst %,$(BUILD)/reduced/%,$(notdir $(BTF_FILES)))
EMBEDDED += $(BUILD)/embedded/reduced_btf.o

# It runs during the build, so a cross build is given that of a native one.
BTF_TOOL ?= $(BUILD)/btf-tool
LOADER_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard loader/*.c) \
	src/base/codec.c src/base/error.c src/base/memory.c src/os/cpus.c src/os/file_bytes.c)
$(BUILD)/btf-tool: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard btf/*.c)) $(LOADER_OBJECTS)
	$(MUSL_CC) $(MUSL_LDFLAGS) -o $@ $^

# The loader reads no labels, and no relocations but those of code.
$(BUILD)/packed/%: $(BUILD)/bpf/%.o $(BTF_TOOL)
	@mkdir -p $(@D)
	$(LLVM_STRIP) -g -w -N 'LBB*' -R '.rel.BTF*' -R .llvm_addrsig -o $@.o $<
	$(BTF_TOOL) pack $@.o >$@

# Rewritten only when the choice changes, so that a kernel left out also leaves the binary.
.PHONY: btf-choice
$(BUILD)/btf-choice: btf-choice
	@mkdir -p $(@D)
	@echo '$(BTF_FILES)' | cmp -s - $@ || echo '$(BTF_FILES)' >$@

$(REDUCED_BTF): $(BUILD)/reduced/%: $(EMBED_BTF)/% $(BTF_TOOL) $(BPF_OBJECTS) $(BUILD)/btf-choice
	@mkdir -p $(@D)
	$(BTF_TOOL) reduce $< $(BPF_OBJECTS) >$@

$(BUILD)/btf-bundle: $(REDUCED_BTF) $(BUILD)/btf-choice
	$(if $(REDUCED_BTF),$(BTF_TOOL) bundle $(REDUCED_BTF),:) >$@

$(BUILD)/embedded/reduced_btf.o: $(BUILD)/btf-bundle src/base/embed.S
	$(call embed,reduced_btf)

-include $(wildcard $(BUILD)/obj/btf/*.d)
